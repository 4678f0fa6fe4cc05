"""Write a circuit's header, which neuron.h includes."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from spikefuse.engine import description as d
from spikefuse.engine import program as p
from spikefuse.engine.arguments import c_type
from spikefuse.engine.code import Scope
from spikefuse.engine.layout import NOISE_COST, cost_of
from spikefuse.engine.variables import Variable

_MOST_DRAWN = 4
_SHORT_COST = 60  # up to which a window's loop is unrolled
_LOOP = re.compile(r"\b(?:for|while|goto)\b")
_REPEAT = re.compile(rf"{_LOOP.pattern}|[\[#]")  # or a lambda, or a macro
_INTEGER = re.compile(r"\b(?:u?int\w*|long|short|unsigned|poisson)\b")
_POISSON = re.compile(r"_noise\.poisson\(\s*(?:(?P<name>[A-Za-z]\w*)|(?P<number>[\d.]+f?))\s*\)")
_SIGNATURES = {
    "update": "void _update(Neuron& _n, const Place& _at, Drawn _drawn)",
    "threshold": "bool _threshold(Neuron& _n, const Place& _at, Drawn _drawn)",
    "receive": "void _receive(Neuron& _n, const Place& _at, const int* _sums, bool _kicked)",
    "reset": "void _reset(Neuron& _n, const Place& _at)",
}


class NeuronCode:
    """A variable with a value for each neuron is a row of the state, and any other a constant."""

    def __init__(
        self,
        population: d.Population,
        variables: Mapping[str, Variable],
        kicks: str,
        dt_ms: float,
        real: type,
    ) -> None:
        summed = [x for x in population.inputs if x != kicks]
        self.inputs, self.kicks = max(len(summed), 1), bool(kicks)
        self._snippets = snippets = _snippets(population, variables, summed, kicks, dt_ms, real)
        scalars = (y.array for x in snippets.values() for y in x.accesses if y.index == p.SCALAR)
        self.constants = _widest_first(scalars)
        self.status = p.Array(np.zeros(1, np.int32))
        own = (x.array for x in variables.values() if not x.is_scalar)
        self.rows = _widest_first([*own, self.status])
        sizes = [x.values.itemsize for x in self.rows]
        self.offsets = dict(zip(self.rows, np.cumsum([0, *sizes]).tolist(), strict=False))
        self.state_bytes = sum(sizes)
        self.neuron_bytes = self.state_bytes + -self.state_bytes % sizes[0]  # as a struct

        self._noisy = [stage for stage, x in snippets.items() if x.noisy]
        self._ahead = next((x for x in self._noisy if x in ("update", "threshold")), "")
        ahead = snippets[self._ahead].code if self._ahead else ""
        self.draws = min(ahead.count("_noise."), _MOST_DRAWN)
        self.normals = bool(ahead) and ahead.count("_noise.") == ahead.count("_noise.normal(")
        draws_once = ahead.count("_noise.") == 1 and not _REPEAT.search(
            getattr(population, self._ahead)
        )
        self._mean = _fixed_mean(ahead, variables) if draws_once else ""
        self._variables = variables
        self.cost = sum(cost_of(snippets[x]) for x in ("update", "threshold"))
        # Stepped on past its threshold, a neuron may reach values that end no loop, or divide by 0.
        own_code = " ".join(getattr(population, stage) for stage in snippets)
        has_integers = bool(population.integers or _INTEGER.search(own_code))
        divides = has_integers and bool(re.search("[/%]", own_code))
        self.may_guess = not (_LOOP.search(own_code) or divides)
        in_loop = sum(map(cost_of, snippets.values())) - NOISE_COST * bool(ahead)
        self.is_short = in_loop <= _SHORT_COST
        self.text = "\n".join(self._lines()) + "\n"

    def _member(self, array: p.Array) -> str:
        return "status" if array is self.status else f"x{self.rows.index(array)}"

    def _lines(self) -> Iterator[str]:
        flags = {"kNormals": self.normals, "kKicks": self.kicks, "kIsShort": self.is_short}
        flags |= {"kMayGuess": self.may_guess, "kCounts": bool(self._mean)}
        yield "namespace engine {"
        yield f"constexpr int kInputs = {self.inputs}, kDraws = {self.draws};"
        yield f"constexpr int kStatusOffset = {self.offsets[self.status]};"
        yield from (f"constexpr bool {name} = {int(x)};" for name, x in flags.items())
        yield "struct Constants {"
        yield from (f"{c_type(x.values.dtype)} x{at};" for at, x in enumerate(self.constants))
        yield "};"
        yield f"struct alignas({min(self.neuron_bytes & -self.neuron_bytes, 16)}) Neuron {{"
        yield from (f"{c_type(x.values.dtype)} {self._member(x)};" for x in self.rows)
        yield "};"
        yield "template <class F> void each_variable(F f) {"
        yield from (f"f(&Neuron::{self._member(x)}, {at});" for x, at in self.offsets.items())
        yield "}"
        for stage in self._snippets:
            yield from self._function(stage)
        yield "inline auto _mean(const Neuron& _n, const Constants& _k) {"
        yield f"return {self._mean_value()};\n}}"
        yield "}  // namespace engine"

    def _mean_value(self) -> str:
        if not (variable := self._variables.get(self._mean)):
            return self._mean or "0"
        if variable.is_scalar:
            return f"_k.x{self.constants.index(variable.array)}"
        return f"_n.{self._member(variable.array)}"

    def _function(self, stage: str) -> Iterator[str]:
        snippet = self._snippets[stage]
        yield f"inline {_SIGNATURES[stage]} {{"
        yield "[[maybe_unused]] const int64_t step = _at.step;"
        yield "[[maybe_unused]] const double t = _at.step * _at.trial.job.dt;"
        for x in snippet.accesses:
            scalar = x.index == p.SCALAR
            held = f"trial.k.x{self.constants.index(x.array)}" if scalar else self._member(x.array)
            kind = "const " * (x.mode == "read") + c_type(x.array.values.dtype)
            yield f"[[maybe_unused]] {kind} {x.name} = {'_at' if scalar else '_n'}.{held};"
        if snippet.noisy:
            given = f"_at.trial.stream({self._noisy.index(stage)}, _at.step), _at.neuron"
            if stage == self._ahead:
                drawn = "_drawn.words, _drawn.pitch, _drawn.is_count"
                yield f"NoiseOf<kDraws, kNormals> _noise{{{given}, {drawn}}};"
            else:
                yield f"Noise _noise{{{given}}};"
        yield snippet.code
        written = (x for x in snippet.accesses if x.mode != "read")
        yield from (f"_n.{self._member(x.array)} = {x.name};" for x in written)
        yield "return bool(_above);\n}" if stage == "threshold" else "}"


def _snippets(
    population: d.Population,
    variables: Mapping[str, Variable],
    summed: list[str],
    kicks: str,
    dt_ms: float,
    real: type,
) -> dict[str, p.Snippet]:
    names = {name: (x, p.ELEMENT) for name, x in variables.items()}
    own = {
        "i": "const int i = _at.neuron;",
        "refractory": "const bool refractory = _at.refractory;",
    }
    inputs = {x: f"const int {x} = _sums[{at}];" for at, x in enumerate(summed)}
    inputs |= {kicks: f"const int {kicks} = _kicked;"} if kicks else {}
    return {
        stage: Scope(
            names, p.Clock(dt_ms), real, own | inputs if stage == "receive" else own
        ).snippet(
            f"`{stage}` of `{population.name}`",
            getattr(population, stage),
            "_above" if stage == "threshold" else "",
        )
        for stage in _SIGNATURES
    }


def _fixed_mean(code: str, variables: Mapping[str, Variable]) -> str:
    """The number or parameter that the code's only draw takes, if that is a Poisson draw.

    Its result can then be worked out before the step, like a normal draw.
    """
    if not (found := _POISSON.search(code)):
        return ""
    if found["number"]:
        return found["number"]
    variable = variables.get(name := found["name"])
    # The code may declare a variable of its own with that name.
    is_once = len(re.findall(rf"\b{name}\b", code)) == 1
    return name if variable and not variable.is_state and is_once else ""


def _widest_first(arrays: Iterable[p.Array]) -> list[p.Array]:
    """So that neither a struct nor the rows need padding."""
    return sorted(dict.fromkeys(arrays), key=lambda x: -x.values.itemsize)
