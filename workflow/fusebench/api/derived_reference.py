"""Learn what a baseline does from calls in this process, and derive the reference from it."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fusebench.api import pickling
from fusebench.api.arguments import Arguments, torch_device
from fusebench.api.arrays import (
    NONE,
    PLAIN,
    by_name,
    difference,
    dtype_name,
    is_discrete,
    thinned,
    to_host,
)
from fusebench.api.backward import GRADIENT, Weight, with_gradients
from fusebench.api.blocks import copied, nudge
from fusebench.api.dropout import WithoutDropout
from fusebench.api.nesting import flatten, rebuilt
from fusebench.api.stored_call import Convention, ready
from fusebench.api.variations import Fillings, varied
from fusebench.api.weights import Holder
from fusebench.api.widening import Widening
from fusebench.errors import InputError, describe, users_code

_GROSS, _DISCRETE_SHARE = 0.1, 0.01  # differences that no rounding explains
_NUDGE, _NOISE_FACTOR, _FLOAT32, _TF32 = 2.0**-22, 30, 1e-5, 5e-3
_CONSTANTS = 0.01  # what rounding them may change, as the angles of late positions do
_VANISHING = 1e-9  # a gradient beside the largest, as that of a bias before a normalisation
_MOST_CALLS, _DRAWING_SECONDS = 100, 2
_COMPARED = 2**16  # values of a field, which is enough to see one


class DerivedReference:
    """For one case. `own_precision` says why it cannot run in float64, if it cannot.

    A call may update a module's buffers or a closure's arrays, so it goes to a `copy`.
    """

    def __init__(
        self,
        copy: Callable[[], Holder],
        arguments: Arguments,
        gpu: int | None,
        backward: bool | Collection[str],
        fillings: Fillings,
    ) -> None:
        self._copy, self._arguments, self._gpu, self._fillings = copy, arguments, gpu, fillings
        self._in = functools.cache(self._converted)
        leaves = flatten(arguments.inputs())[0].values()
        gradients = bool(backward) or any(getattr(x, "requires_grad", False) for x in leaves)
        self.convention = Convention(pickling.copied(arguments.fixed), {}, True, gradients)
        self.in_place: list[str] = []
        self.near_zero: list[str] = []
        self._compared: list[str] = []  # the weights whose gradients a call names
        self.own_precision, self._wide_constants = "", False
        with users_code("the baseline"):
            # In a mere function, dropout may be the very operation that is to be checked.
            self._no_dropout = WithoutDropout() if self._in(None).modules() else None
            self._watch_a_call()
            if self._no_dropout and not self._no_dropout.was_needed:
                self._no_dropout = None  # a mode keeps torch from its fast paths
            outputs = by_name(self._call(self._copies(), None))
            field = self._unsteady_field(outputs)
        if field:
            raise InputError(
                f"two calls of the baseline differ in `{field}`, so it draws random numbers or "
                "keeps a state; pass those in as inputs, or call `eval()` on its modules"
            )
        self.output_bytes = sum(getattr(x, "nbytes", 0) for x in outputs.values())
        dtypes = {name: dtype_name(x) for name, x in outputs.items()}
        self.dtypes = {name: x for name, x in dtypes.items() if x not in (PLAIN, NONE)}
        try:
            with np.errstate(all="ignore"):
                wide = by_name(
                    self._call(self._copies(np.float64), mode := Widening(torch.float64))
                )
            if field := _first_differing(wide, outputs, self._rounding(outputs)):
                self.own_precision = f"in float64 it gives another `{field}`"
            elif mode.left_constants:
                self._wide_constants = self._holds_with_wide_constants(wide)
        except Exception as error:
            self.own_precision = f"in float64 it raises {describe(error)}"
        if backward is True and self._in(None).weights():
            with users_code("the baseline's backward pass"):
                self._watch_a_backward_pass()

    def __call__(self, inputs: Mapping[str, Any], variation: str | None = None) -> Any:
        """The harness gives float64 inputs, or float32 ones to see what that precision costs."""
        given = dict(inputs)
        if self.own_precision:
            return self._call(given, None, variation)
        dtypes = {dtype_name(x) for x in flatten(given)[0].values()}
        is_narrow = dtypes & {"float32", "complex64"}
        dtype = torch.float32 if is_narrow else torch.float64
        return self._call(given, Widening(dtype, self._wide_constants), variation)

    @property
    def calls_dropout(self) -> bool:
        return self._no_dropout is not None

    def _unsteady_field(self, outputs: Mapping[str, Any]) -> str:
        """Two calls that draw may agree by chance, as under stochastic depth."""
        give_up = time.monotonic() + _DRAWING_SECONDS
        for _ in range(_MOST_CALLS):
            before = self._generators()
            field = _first_differing(by_name(self._call(self._copies(), None)), outputs, {})
            if field or self._generators().equal(before) or time.monotonic() > give_up:
                break
        return field

    def _generators(self) -> torch.Tensor:
        on_gpu = [] if self._gpu is None else [torch.cuda.get_rng_state(self._gpu)]
        return torch.cat([torch.get_rng_state(), *on_gpu])

    def _holds_with_wide_constants(self, outputs: Mapping[str, Any]) -> bool:
        """It does not if they are drawn from a seed, for example."""
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            wider = by_name(self._call(self._copies(np.float64), Widening(torch.float64, True)))
            return not _first_differing(wider, outputs, dict.fromkeys(outputs, _CONSTANTS))
        return False

    def _rounding(self, outputs: Mapping[str, Any]) -> dict[str, float]:
        """How far rounding may move each float32 field, by how far slightly other inputs do.

        Any more comes from a constant that depends on the type, as RMSNorm's epsilon does.
        """
        leaves, trees = flatten(self._copies())
        random, given = np.random.default_rng(0), flatten(self._arguments.inputs())[0]
        floating = {name: dtype_name(x) for name, x in given.items() if "float" in dtype_name(x)}
        if set(floating.values()) != {"float32"}:
            return {}
        for name in floating:
            nudge(leaves[name], _NUDGE, random)
        nudged = by_name(self._call({k: rebuilt(x, leaves.get) for k, x in trees.items()}, None))
        least = _FLOAT32 if self._gpu is None else _TF32
        return {
            name: least + _NOISE_FACTOR * _distance(_sampled(nudged[name]), _sampled(x))
            for name, x in outputs.items()
            if dtype_name(x) == "float32"
        }

    def _watch_a_call(self) -> None:
        inputs = self._arguments.like_the_first(self._copies(), self._gpu, own_dtypes=True)
        with self._running():
            result = self.convention.applied(self._in(None).function)(*inputs)
        returned = [] if result is None else list(by_name(result).values())
        written, before = {}, flatten(self._arguments.inputs())[0]
        for (name, place), value in zip(self._arguments.places.items(), inputs, strict=True):
            leaves = flatten({name: value})[0]
            changed = [x for key, x in leaves.items() if difference(x, to_host(before[key]))]
            self.in_place += [name] if changed else []
            if any(all(x is not y for y in returned) for x in changed):
                written[name] = place
        self.convention = replace(self.convention, written=written, returns=result is not None)

    def _watch_a_backward_pass(self) -> None:
        """From now on, a call names the weights that the outputs depend on."""
        weights = self._in(None).weights()
        self._compared = list(weights)
        forward = functools.partial(self, self._copies(np.float64))
        with torch.enable_grad():
            found = with_gradients(forward, {}, lambda: 0, {})()
        used = [name for name in weights if found[GRADIENT + name] is not None]
        if sparse := [name for name in used if found[GRADIENT + name].is_sparse]:
            raise InputError(
                f"the gradient of `{sparse[0]}` is sparse, and the gate compares only dense ones; "
                "call `requires_grad_(False)` on that weight, or list only inputs in `backward`"
            )
        self.convention = replace(self.convention, weights=used)
        sizes = {x: np.abs(to_host(found[GRADIENT + x])).max(initial=0) for x in used}
        vanishing = [name for name, x in sizes.items() if x <= _VANISHING * max(sizes.values())]
        # Where terms cancel in 16 bits, stock code's layouts differ by more than any tolerance.
        noise = [name for name in vanishing if sizes[name] and weights[name].itemsize <= 2]
        self._compared = [name for name in used if name not in noise]
        self.near_zero = [GRADIENT + name for name in vanishing if name not in noise]
        self.dtypes |= {GRADIENT + name: dtype_name(weights[name]) for name in self._compared}

    def _call(
        self, given: Mapping[str, Any], mode: Widening | None, variation: str | None = None
    ) -> Any:
        dtype = mode.dtype if mode else None
        inputs = self._arguments.like_the_first(given, self._gpu, own_dtypes=dtype is None)
        holder = self._converted(dtype) if variation else self._in(dtype)
        own, function = holder.tensors(), holder.function
        if variation:
            function = varied(holder, variation, self._fillings, {name: name for name in own})
        call = self.convention.applied(function, {x: Weight(own[x]) for x in self._compared})
        with self._running(), mode.applied() if mode else contextlib.nullcontext():
            return call(*inputs)

    def _converted(self, dtype: torch.dtype | None) -> Holder:
        holder = ready(self._copy(), torch_device(self._gpu), without_dropout=True)
        if dtype and isinstance(model := holder.function, torch.nn.Module):
            (model.double if dtype == torch.float64 else model.float)()  # `to` makes complex real
        for weight in holder.weights().values():  # or their gradients would be rounded
            if dtype and weight.is_floating_point():
                weight.data = weight.data.to(dtype)
        return holder

    def _copies(self, floating: type[Any] | None = None) -> dict[str, Any]:
        leaves, trees = flatten(self._arguments.inputs())

        def on_host(name: str) -> Any:
            if dtype_name(leaves[name]) in (PLAIN, NONE):
                return leaves[name]
            values = to_host(leaves[name])
            widens = floating and not is_discrete(values)
            return copied(values, np.promote_types(values.dtype, floating) if widens else None)

        return {name: rebuilt(tree, on_host) for name, tree in trees.items()}

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(self.convention.needs_gradients))
            if "torch._dynamo" in sys.modules:  # compiling for each type would take long
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if self._gpu is not None:
                stack.enter_context(torch.cuda.device(self._gpu))
            stack.enter_context(self._no_dropout or contextlib.nullcontext())
            yield


def _first_differing(
    one: Mapping[str, Any], other: Mapping[str, Any], allowed: Mapping[str, float]
) -> str:
    for name, x in other.items():
        is_whole = is_discrete((sample := _sampled(x)).values)
        most = _DISCRETE_SHARE if is_whole else min(_GROSS, allowed.get(name, _GROSS))
        if name not in one or not _distance(_sampled(one[name]), sample) <= most:
            return name
    return ""


class _Sample(NamedTuple):
    """All of a field that has to leave a GPU."""

    shape: tuple[int, ...]
    values: NDArray[Any]


def _sampled(field: Any) -> _Sample:
    is_dense = isinstance(field, torch.Tensor) and field.layout == torch.strided
    field = field.detach() if is_dense else to_host(field)
    return _Sample(tuple(field.shape), to_host(thinned(field.reshape(-1), _COMPARED)))


def _distance(first: _Sample, second: _Sample) -> float:
    """The relative error, or for discrete values the share that differs."""
    if first.shape != second.shape:
        return np.inf
    one, other = first.values, second.values
    if is_discrete(one) or is_discrete(other):
        return float(np.count_nonzero(one != other) / max(1, one.size))
    finite = np.isfinite(other)
    with np.errstate(all="ignore"):
        one, other = (x[finite].astype(complex) for x in (one, other))
        return float((error := np.linalg.norm(one - other)) and error / np.linalg.norm(other))
