"""Draw second values for a case's inputs, which no arm can have known in advance."""

import contextlib
import random as standard_random
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import (
    converted,
    differs,
    is_continuous,
    is_discrete,
    is_numeric,
    is_sorted,
    mean_size,
    to_host,
)
from fusebench.api.backward import GRADIENT
from fusebench.api.binding import Scope
from fusebench.api.blocks import count_of, over_blocks
from fusebench.api.nesting import flatten
from fusebench.api.stored import Stored, save_arrays
from fusebench.api.workload import Workload
from fusebench.errors import InputError, require_known, users_code
from fusebench.gate.own_checks import rejected_when_stale
from fusebench.gate.runner import Runner
from fusebench.measure.fixture import draw_inputs
from fusebench.measure.worker.unseen import LEAST_TRIALS, MOST_TRIALS

Values = dict[str, NDArray[Any]]
_DRAWS_BYTES, _DRAWS_SECONDS = 2**29, 3  # for all further draws together
CLEARLY = 0.1  # a movement that every tolerance notices


def varying(workload: Workload, inputs: Stored) -> list[str]:
    constant = inputs.leaves(workload.constant)
    return [x for x in inputs if inputs.is_array(x) and x not in constant and inputs[x].size]


def domains(workload: Workload, inputs: Stored) -> dict[str, tuple[float, float]]:
    """The workload's `domain`, by the flat names of the inputs."""
    return {leaf: x for name, x in workload.domain.items() for leaf in inputs.leaves([name])}


def draw_second(
    runner: Runner, first: Stored, right: Stored, seed: int, inputs: Path, outputs: Path
) -> bool:
    """Saves the values and their reference. Returns whether the workload wants none."""
    workload = runner.workload
    if workload.redraw is not None:
        with users_code("drawing second inputs"):
            values = _by_the_workload(runner, first, seed)
            save_arrays(inputs, values, first.dtypes)
        with users_code("the reference, on the second inputs"):
            save_arrays(outputs, runner.right(Stored(inputs, first, draw=1)) if values else {})
        return not values

    save_arrays(inputs, {})
    save_arrays(outputs, {})
    # These move with the upstream gradient alone.
    gradients = [name for name in right if workload.backward and name.startswith(GRADIENT)]
    compared = [name for name in right if name not in (*gradients, *workload.gate.checks)]
    best, trial = (0, 0.0), inputs.with_name("trial")
    for values, is_risky in _candidates(runner, first, seed):
        if best[0] and (is_risky or best[0] == len(right) - len(gradients) or not runner.is_quick):
            break
        shutil.rmtree(trial, ignore_errors=True)
        save_arrays(trial, within(values, workload, first), first.dtypes)
        with contextlib.suppress(Exception), runner.on_doubtful_values():
            given = Stored(trial, first, draw=1)
            found = runner.right(given)
            on_host = {name: to_host(x) for name, x in found.items()}
            moved = [movement(on_host[name], right[name]) for name in compared]
            stale = rejected_when_stale(workload, runner.spec.parameters, given, right, on_host)
            moved += [float(name in stale) for name in workload.gate.checks]
            if (score := (sum(x >= CLEARLY for x in moved), min(CLEARLY, max(moved)))) > best:
                best = score
                for folder in (inputs, outputs):
                    shutil.rmtree(folder)
                save_arrays(outputs, found)
                trial.rename(inputs)
    shutil.rmtree(trial, ignore_errors=True)
    return False


def draw_more(runner: Runner, first: Stored, seed: int, folder: Path) -> int:
    """Further independent draws, which are only timed. Returns how many it has saved."""
    old = {name: first[name] for name in varying(runner.workload, first)}
    size_bytes, started = sum(x.nbytes for x in old.values()), time.monotonic()
    last = old
    for number in range(min(MOST_TRIALS, _DRAWS_BYTES // max(1, size_bytes))):
        values: Values = {}
        with contextlib.suppress(Exception):
            if runner.workload.redraw is None:
                values = _from_the_fixture(runner, first, old, seed + 1 + number)
            else:
                values = _by_the_workload(runner, first, seed + 1 + number)
        is_new = any(differs(x, last.get(name, old[name])) for name, x in values.items())
        if not is_new or time.monotonic() - started > _DRAWS_SECONDS:
            break
        save_arrays(folder / str(number), values, first.dtypes)
        last = values
    count = len(list(folder.iterdir()))
    return count if count > LEAST_TRIALS else 0


def _by_the_workload(runner: Runner, first: Stored, seed: int) -> Values:
    workload, spec, copies = runner.workload, runner.spec, first.copies()
    scope = Scope(
        workload, spec.parameters, copies, {"seed": seed}, files=spec.files, inputs=copies
    )
    drawn = scope.evaluate(workload.redraw)
    if not isinstance(drawn, Mapping):
        raise InputError('`redraw` must return inputs by name, as in {"x": array}')
    values = {name: to_host(x) for name, x in flatten(drawn)[0].items()}
    for name, array in values.items():
        require_known(name, varying(workload, first), "varying input")
        if array.shape != first[name].shape:
            raise InputError(f"`{name}` must keep its shape")
    return values


def _candidates(runner: Runner, first: Stored, seed: int) -> Iterator[tuple[Values, bool]]:
    """From the surest to be valid to the least sure, each with whether it is a last resort."""
    old = {name: first[name] for name in varying(runner.workload, first)}
    random, state = np.random.default_rng(seed), first.leaves(runner.workload.in_place)
    if not old or runner.workload.reference is None:
        return
    drawn = _from_the_fixture(runner, first, old, seed)
    fixed = {name: x for name, x in old.items() if name not in drawn}
    if drawn:
        yield drawn | scaled(fixed, state, random), False
    smaller = drawn | scaled(old | drawn, state, random)
    if smaller:
        yield smaller, False
    floating = {name: x for name, x in smaller.items() if is_scalable(name, x)}
    if moved := rolled(floating or old | drawn, random):
        yield smaller | moved, False
    # A loss may hardly move on smaller values. Those of both signs have no evident bound.
    signed = {name: x for name, x in (old | drawn).items() if name in floating and _is_signed(x)}
    if signed:
        yield smaller | {name: 2 * x for name, x in signed.items()}, True
    # Indices, masks and sorted values may have a structure that an arm rightly relies on.
    numeric = {name: x for name, x in (old | smaller).items() if is_numeric(x)}
    numeric = {name: x for name, x in numeric.items() if not _is_distribution(x)}
    yield smaller | {name: resampled(x, random) for name, x in numeric.items()}, True
    yield smaller | {name: random.permuted(x, axis=None) for name, x in numeric.items()}, True


def _from_the_fixture(runner: Runner, first: Stored, old: Values, seed: int) -> Values:
    """Those that come out differently with another seed, or by a library's global generator."""
    parameters = dict(runner.spec.parameters)
    if type(parameters.get("seed")) is int:
        parameters["seed"] = seed
    standard_random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    with contextlib.suppress(Exception):  # a seed may be limited, or pick one of a few files
        drawn, _ = flatten(draw_inputs(runner.workload, parameters, runner.spec.files))
        new = {name: converted(to_host(drawn[name]), first.dtypes[name]) for name in old}
        if all(new[name].shape == old[name].shape for name in old):
            return {name: x for name, x in new.items() if differs(x, old[name])}
    return {}


def scaled(inputs: Values, state: list[str], random: np.random.Generator) -> Values:
    """One factor keeps signs, order, symmetry and bounds such as [0, 1].

    A weight of ones or a bias of zeros would let an arm ignore it, so each value gets its own.
    """
    found = {}
    for name, x in inputs.items():
        if is_continuous(x) and _is_distribution(x):
            found[name] = np.roll(x, 1, -1)
        elif not is_scalable(name, x):
            continue
        elif x.any():
            is_uniform = (x == x.flat[0]).all()
            found[name] = x * random.uniform(0.6, 0.8, x.shape if is_uniform else None)
        elif name not in state:  # where an arm may rightly add into the zeros
            found[name] = random.uniform(0, 0.25, x.shape)
    return {name: np.asarray(x, inputs[name].dtype) for name, x in found.items()}


def is_scalable(name: str, values: NDArray[Any]) -> bool:
    """Only its name tells a floating mask that hides nothing from a weight or a bias."""
    if not is_continuous(values) or _is_distribution(values):
        return False
    return not (is_mask(name) and (values == values.flat[0]).all())


def _is_signed(values: NDArray[Any]) -> bool:
    return bool(values.dtype.kind == "f" and values.min() < -1 and values.max() > 1)


def is_mask(name: str) -> bool:
    return "mask" in name.lower()


def _is_distribution(values: NDArray[Any]) -> bool:
    """Each row sums to one, but is not uniform."""
    if not values.ndim or values.dtype.kind != "f":
        return False
    rows = values[(0,) * (values.ndim - 1)], values  # the first is quick, and seldom passes
    sums_to_one = all(np.allclose(x.sum(-1, float), 1, 0, 0.005) and x.min() >= 0 for x in rows)
    return sums_to_one and bool(values.min() < values.max())


def rolled(inputs: Values, random: np.random.Generator) -> Values:
    unsorted = {name: x for name, x in inputs.items() if not is_sorted(x)}
    shift = int(random.integers(1, min((x.size for x in unsorted.values()), default=2)))
    return {name: np.roll(x, shift) for name, x in unsorted.items()}


def resampled(values: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    """Drawn from its own values. Sorted ones stay so, and keep their ends, as offsets must."""
    found = random.choice(values.ravel(), values.size)
    if is_sorted(values):
        found.sort()
        found[[0, -1]] = values.flat[[0, -1]]
    return found.reshape(values.shape)


def within(values: Values, workload: Workload, first: Stored) -> Values:
    """An input that repeats values along an axis must still do so, and must keep its domain."""
    bounds, found = domains(workload, first), {}
    for name, x in values.items():
        if strides := first.layouts[name].strides:
            x = np.broadcast_to(x[tuple(slice(None if step else 1) for step in strides)], x.shape)
        found[name] = np.clip(x, *bounds[name]).astype(x.dtype) if name in bounds else x
    return found


def movement(second: NDArray[Any], first: NDArray[Any]) -> float:
    """The largest change, as a share of that value and a typical one together."""
    if second.shape != first.shape or is_discrete(first):
        return float(not np.array_equal(second, first))
    if count_of(np.isfinite, second) < count_of(np.isfinite, first) / 2:
        raise ValueError("these inputs are not valid")
    new, old, typical = second.ravel(), first.ravel(), mean_size(first, about=4096)

    def largest(block: slice) -> float:
        shares = np.abs(new[block] - old[block]) / (np.abs(old[block]) + typical)
        return float(np.max(shares, where=np.isfinite(shares), initial=0))

    return max(over_blocks(largest, old.size), default=0.0)
