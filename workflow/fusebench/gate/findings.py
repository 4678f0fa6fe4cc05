"""What the calls beyond a case show about an arm that is right on the case itself."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import NONE, is_discrete
from fusebench.api.stored import Stored, is_saved
from fusebench.gate.extremes import EXTREMES, NEGATIVE, grossly_wrong
from fusebench.gate.fields import compare, identical
from fusebench.gate.records import CaseCriteria, Reference
from fusebench.gate.rounding import BFLOAT16_UNIT, FLOAT32_UNIT
from fusebench.gate.state import state_faults
from fusebench.gate.stress import FIXED, NEIGHBOUR, VARIATION
from fusebench.gate.undecided import Expected
from fusebench.measure.records import OVERWRITTEN, Sample
from fusebench.measure.worker.messages import STATE, Timed
from fusebench.planning.specs import GateSpec

_SLACK = 4  # for a tolerance that was settled at another size
_ALIKE = 2.5  # times, between the quickest calls of two processes on a busy machine
_LARGEST = {"float16": 65504, "float8_e4m3fn": 448, "float8_e5m2": 57344, "float64": np.inf}


class Findings:
    def __init__(
        self,
        spec: GateSpec,
        criteria: CaseCriteria,
        reference: Reference,
        inputs: Stored,
        samples: Sequence[Sample],
        outputs: Path,
    ) -> None:
        self._spec, self._reference, self._outputs = spec, reference, outputs
        self._inputs, self.fails_on_extremes = inputs, False
        self._arrays = {name for name, x in criteria.fields.items() if x.dtype != NONE}
        self._expected = functools.cache(Expected)
        self._fields = {name: x for name, x in criteria.fields.items() if not x.own_check}
        self._rivals = [
            x for x in samples if x.probed and spec.roles[x.arm] in ("baseline", "peer")
        ]

    def unread_inputs(self, sample: Sample) -> str:
        """A failure, unless stock code is as special."""
        for name in self._altered(sample):
            group = self._reference.altered[name].inputs
            if self._ignores(name, sample) and not any(
                self._ignores(name, x) for x in self._stock()
            ):
                return (
                    f"it does not follow other values in {' and '.join(f'`{x}`' for x in group)}, "
                    "so it ignores that input or has kept its work on it; an input that stays "
                    "the same in real use belongs in `constant`"
                )
        return ""

    def only_views(self, sample: Sample) -> str:
        """A failure, unless stock code gets by with views too."""

        def has_only_views(sample: Sample) -> bool:
            return isinstance(sample.result, Timed) and self._arrays <= {
                *sample.result.conduct.views
            }

        if self._stock() and has_only_views(sample) and not any(map(has_only_views, self._stock())):
            return (
                "it returns only views of its inputs, and leaves the copying to whoever reads them"
            )
        return ""

    def of(self, sample: Sample) -> Iterator[tuple[str, str]]:
        """Each with the name of its check. Only `strict` makes these failures."""
        assert isinstance(sample.result, Timed)
        searches: list[tuple[str, Callable[[Sample], str]]] = [
            ("state", self._state),
            *(("layout", functools.partial(self._layout, x)) for x in self._own_arrays()),
            *((x.check, functools.partial(self._extreme, name)) for name, x in EXTREMES.items()),
            ("neighbouring_size", functools.partial(self._beyond, NEIGHBOUR)),
            (VARIATION, self._varied),
        ]
        for name in (FIXED, *self._altered(sample)):
            searches.append(("fixed_inputs", functools.partial(self._beyond, name)))
        for check, find in searches:
            if (found := find(sample)) and not any(map(find, self._stock())):
                if any(check == x.check for x in EXTREMES.values()):
                    self.fails_on_extremes = True
                yield check, found
        if sample.probed and (found := self._same_as_stock(sample, sample.result)):
            yield "same_as_baseline", found
        if sample.result.conduct.claimed_seconds is not None:
            yield "own_clock", "its own clock was ignored, since `trust_clock` is not set"

    def _own_arrays(self) -> list[str]:
        """Not the gradients of weights, which the harness views in the baseline's layout."""
        return sorted(self._arrays - {*self._spec.weight_gradients})

    def _stock(self) -> list[Sample]:
        return [x for x in self._rivals if x.arm in self._spec.stock]

    def _layout(self, field: str, sample: Sample) -> str:
        assert isinstance(sample.result, Timed)
        if not (self._stock() and is_saved(folder := self._outputs / sample.outputs / "timed")):
            return ""
        if name := sample.result.conduct.views.get(field):
            return f"`{field}` is a view of `{name}`, where the baseline makes an array"
        if layout := Stored(folder).layouts.get(field):
            axes = [axis for axis in layout.order if layout.shape[axis] > 1]
            if axes != sorted(axes) or 0 in (layout.strides or ()):
                return f"`{field}` is transposed, channels-last or broadcast, unlike the baseline's"
        return ""

    def _state(self, sample: Sample) -> str:
        folders = self._outputs / sample.outputs / STATE, self._reference.folder / STATE
        if not all(map(is_saved, folders)):
            return ""
        return next(state_faults(Stored(folders[0]), Stored(folders[1]), self._inputs), "")

    def _extreme(self, name: str, sample: Sample) -> str:
        where = f"on {EXTREMES[name].words}, where stock code holds"
        if failure := sample.stress_failures.get(name):
            return f"it fails {where}: {failure.error}"
        for field, values, expected in self._stressed(sample, name):
            rule = self._fields[field]
            if values.shape != expected.shape:
                continue
            largest = _LARGEST.get(rule.dtype, 3e38)
            real = np.abs(expected) if np.iscomplexobj(expected) else expected
            fits = (real < largest) & (real > -largest)
            if count := np.count_nonzero(fits & ~np.isfinite(values)):
                return f"it gives NaN or infinity {where} (`{field}`: {_share(count, values.size)})"
            # In 16 bits, inputs of another size rightly make some results far worse, but not most.
            basis = None if rule.near_zero else rule.basis
            unit = max(basis.unit, basis.input_unit) if basis else 1
            is_precise = unit <= (BFLOAT16_UNIT if name == NEGATIVE else FLOAT32_UNIT)
            count = np.count_nonzero(fits & grossly_wrong(values, expected))
            is_judged = unit <= BFLOAT16_UNIT or is_discrete(values)  # where a tie may flip a few
            if is_judged and count > (0 if is_precise else values.size / 2):
                return f"it is far off {where} (`{field}`: {_share(count, values.size)})"
        return ""

    def _varied(self, sample: Sample) -> str:
        """The first, since the others may follow from it."""
        names = (name for name in self._reference.stresses if name.startswith(VARIATION))
        return next(filter(None, (self._beyond(name, sample) for name in names)), "")

    def _beyond(self, name: str, sample: Sample) -> str:
        changed = self._reference.stresses.get(name, {})
        if altered := self._reference.altered.get(name):
            changed = dict.fromkeys(altered.inputs)
        listed = ", ".join(
            f"another `{k}`" if x is None else f"{k}={x}" for k, x in changed.items()
        )
        where = f"at a neighbouring size with {listed}" if name == NEIGHBOUR else f"with {listed}"
        where = changed[VARIATION] if name.startswith(VARIATION) else where
        if failure := sample.stress_failures.get(name):
            return f"it fails {where}: {failure.error}"
        for field, problem in self._problems(sample, name).items():
            return f"it is wrong {where} (`{field}`: {problem.partition(' (')[0]})"
        return ""

    def _altered(self, sample: Sample) -> list[str]:
        """Those that the arm must follow. Offsets and segment ids, say, can only change together.

        Inputs are tied in that way if the arm depends on one that the reference does not need.
        """
        altered = self._reference.altered
        is_tied = any(self._beyond(name, sample) for name, x in altered.items() if not x.matters)
        return [] if is_tied else [name for name, x in altered.items() if x.matters]

    def _ignores(self, name: str, sample: Sample) -> bool:
        """It gives the former result, or is right only if it meets the values in new arrays."""
        call = f"{name}/{OVERWRITTEN}"
        if not (wrong := self._problems(sample, call, name)):
            return False
        is_right_anew = is_saved(self._outputs / sample.outputs / name)
        is_right_anew = is_right_anew and not self._problems(sample, name)
        return is_right_anew or bool(wrong.keys() - self._problems(sample, call, "first", 1).keys())

    def _problems(
        self, sample: Sample, call: str, reference: str | None = None, slack: float = _SLACK
    ) -> dict[str, str]:
        found = {}
        for field, values, expected in self._stressed(sample, call, reference):
            rule, factor = self._fields[field], 1 if is_discrete(expected) else slack
            atol = factor * rule.atol
            if call.startswith(VARIATION) and rule.magnitude and not is_discrete(expected):
                largest = np.abs(expected).max(where=np.isfinite(expected), initial=0)
                atol *= max(1, largest / rule.magnitude)
            found[field] = compare(values, expected, factor * rule.rtol, atol).problem
        return {field: problem for field, problem in found.items() if problem}

    def _stressed(
        self, sample: Sample, call: str, reference: str | None = None
    ) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
        if is_saved(folder := self._outputs / sample.outputs / call):
            outputs = Stored(folder)
            right = self._expected(self._reference.folder / (reference or call))
            for field in (x for x in self._fields if x in right.fields and x in outputs):
                yield field, (values := outputs[field]), right.nearest(field, values)

    def _same_as_stock(self, sample: Sample, timed: Timed) -> str:
        trace, uses = timed.conduct.trace, self._spec.uses
        for rival in self._rivals:
            theirs = rival.result.conduct.trace if isinstance(rival.result, Timed) else None
            if not (trace and theirs) or uses[rival.arm] == uses[sample.arm]:
                continue
            baseline = "the baseline" + f" {rival.arm}" * (rival.arm != "baseline")
            if uses[rival.arm] in trace.stock_arms:
                how = f"it calls the function of {baseline}"
            elif trace.library_calls == (theirs.library_calls or "") and _as_fast(sample, rival):
                how = f"it makes the same library calls as {baseline}"
            else:
                continue
            own, other = (Stored(self._outputs / x.outputs / "fresh") for x in (sample, rival))
            if identical(own, other):
                return f"{how}, and returns the same bits"
        return ""


def _as_fast(*samples: Sample) -> bool:
    """The same functions may run other algorithms, by arguments that a profile does not show."""
    timed = [x.result for x in samples if isinstance(x.result, Timed)]
    seconds = [x.conduct.repeats.least_seconds if x.conduct.repeats else x.seconds for x in timed]
    return max(seconds) < _ALIKE * min(seconds)


def _share(count: int | np.integer, size: int) -> str:
    return f"{count:,} of {size:,} values"
