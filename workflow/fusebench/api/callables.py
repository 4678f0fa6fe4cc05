"""Make a Workload of callables and their inputs, with a file from which workers can load it."""

import functools
import hashlib
import itertools
import pickle
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fusebench.api import pickling
from fusebench.api.arguments import Arguments
from fusebench.api.backward import GRADIENT
from fusebench.api.binding import Scope
from fusebench.api.derived_reference import DerivedReference
from fusebench.api.dropout import dropping
from fusebench.api.patches import read_switches
from fusebench.api.stored_call import Made, StoredCall
from fusebench.api.variations import Fillings, fillings_of, variations_of
from fusebench.api.weights import Holder, counterparts, shared
from fusebench.api.workload import Arm, Function, Role, Workload
from fusebench.errors import InputError, describe, located

Callables = Mapping[str, Function | Made]
_FOR_WORKERS = ("backward", "constant")
_SOURCE = """\
from fusebench.api.stored_call import stored_workload

WORKLOAD = stored_workload(__file__)  # of callables with the hash {}
"""


@dataclass(frozen=True)
class Callers:
    """A workload that is whole only in the caller's process."""

    workload: Workload
    file: Path
    cases: Mapping[str, str]  # the parameter `case` for each label
    weight_gradients: list[str]  # their fields


def callers_workload(
    arms: Mapping[Role, Callables],
    reference: Function,
    cases: Mapping[str, Arguments],
    gpu: int | None,
    declared: Mapping[str, Any],
    folder: Path,
    problem: Path | None = None,
) -> Callers:
    """`declared` holds further arguments of Workload. Every worker imports the `problem`."""
    if torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"):
        raise InputError("autocast does not reach the timed processes; enter it inside each arm")
    numbers = {label: str(number) for number, label in enumerate(cases, 1)}
    arguments = {numbers[label]: x for label, x in cases.items()}
    baseline = _sent("the baseline", Holder.of, reference)
    backward, fillings, by_label = declared.get("backward", False), fillings_of(baseline), {}
    copy = functools.partial(_sent, "it", pickling.copied, baseline)
    for label, given in cases.items():
        with located(f"case {label}"):
            by_label[label] = DerivedReference(copy, given, gpu, backward, fillings)
    _require_room(folder, cases, by_label, sum(map(len, arms.values())))
    derived = {numbers[label]: x for label, x in by_label.items()}
    if len(kinds := {x.data for x in cases.values()}) > 1:
        raise InputError(f"the cases of one call cannot mix {' and '.join(sorted(kinds))}")
    (data,), sender = kinds, _Sender(baseline, fillings, derived, folder)
    stored = {
        name: Arm(role, prepare=sender.send(name, function), data=data)
        for role, callables in arms.items()
        for name, function in callables.items()
    }

    def fixture(case: str, seed: int = 0) -> dict[str, Any]:
        return arguments[case].inputs(seed)

    def right(case: str, inputs: Mapping[str, Any], variation: str | None = None) -> Any:
        return derived[case](inputs, variation)

    def near_zero(case: str, seed: int) -> list[str]:
        given = Scope(in_workers, {"case": case, "seed": seed}).evaluate(whole.gate.near_zero)
        return [*given, *derived[case].near_zero]

    sentences = [_description(by_label, sender.without_dropout, bool(backward)), *sender.notes]
    in_workers = Workload(
        fixture=dict,  # a worker calls neither
        reference=dict,
        arms=stored,
        description=" ".join(sentences),
        in_place=list(dict.fromkeys(name for x in derived.values() for name in x.in_place)),
        **{key: x for key, x in declared.items() if key in _FOR_WORKERS},
    )
    (folder / "callables.pickle").write_bytes(pickle.dumps((in_workers, read_switches(), problem)))
    (file := folder / "callables.py").write_text(_SOURCE.format(sender.digest.hexdigest()))
    whole = replace(
        in_workers,
        fixture=fixture,
        reference=right,
        dtypes=lambda case: derived[case].dtypes | declared.get("dtypes", {}),
        variations=list(variations_of(baseline, fillings)),
        **{key: x for key, x in declared.items() if key != "dtypes"},
    )
    gradients = sorted({GRADIENT + name for x in derived.values() for name in x.convention.weights})
    gate = replace(whole.gate, near_zero=near_zero)
    return Callers(replace(whole, gate=gate), file, numbers, gradients)


class _Sender:
    """Writes the file of each arm."""

    def __init__(
        self,
        baseline: Holder,
        fillings: Fillings,
        derived: Mapping[str, DerivedReference],
        folder: Path,
    ) -> None:
        self._tensors, self._fillings = baseline.tensors(), fillings
        self._conventions = {number: x.convention for number, x in derived.items()}
        needed = {name for x in self._conventions.values() for name in x.weights}
        self._weights = {name: x for name, x in self._tensors.items() if name in needed}
        self._context = _sent("a package's setting", pickling.present_context)
        self._files = (folder / f"arm-{number}.pickle" for number in itertools.count())
        self.without_dropout = any(dropping(baseline.modules()))
        self.without_dropout |= any(x.calls_dropout for x in derived.values())
        self.digest, self.notes = hashlib.sha256(), list[str]()

    def send(self, name: str, function: Function | Made) -> StoredCall:
        sent = function if isinstance(function, Made) else _sent(name, Holder.of, function)
        file = next(self._files)
        _sent(name, pickling.dump, (sent, self._conventions), file, self._context)
        self.digest.update(file.read_bytes())
        tensors, weights = (
            (sent.tensors(), sent.weights()) if isinstance(sent, Holder) else ({}, {})
        )
        places, guessed = counterparts(self._weights, weights)
        self.notes += [
            f"Equal weights of other names are paired in order, so `{places[x].name}` of {name} "
            f"stands for the baseline's `{x}`."
            for x in guessed[:1]
        ]
        same = shared(self._tensors, tensors)
        return StoredCall(file, self.without_dropout, self._fillings, same, places)


def _require_room(
    folder: Path, cases: Mapping[str, Arguments], derived: Mapping[str, DerivedReference], arms: int
) -> None:
    """Two draws of the inputs, with the reference in float64 and each arm's outputs on both."""
    needed = sum(
        2 * (cases[label].input_bytes() + (1 + (not x.own_precision) + arms) * x.output_bytes)
        for label, x in derived.items()
    )
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"the gate needs at least {needed / 2**30:.3g} GiB for inputs and outputs, but the "
            f"temporary folder has {free / 2**30:.3g} GiB free; set TMPDIR to a larger one"
        )


def _sent(name: str, send: Function, *arguments: Any) -> Any:
    try:
        return send(*arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} cannot be sent to a timed process ({describe(error)}); make that object "
            "inside the function, or at the top of a module that can be imported"
        ) from error


def _description(
    derived: Mapping[str, DerivedReference], without_dropout: bool, backward: bool
) -> str:
    sentences = [
        f"In case {label}, the reference is the baseline at its own precision, since "
        f"{x.own_precision}."
        for label, x in derived.items()
        if x.own_precision
    ]
    if len(sentences) < len(derived):
        sentences.append(
            f"{'Elsewhere the' if sentences else 'The'} reference is the baseline in float64."
        )
    if without_dropout:
        sentences.append("Torch's dropout was off.")
    if not backward and any(x.convention.needs_gradients for x in derived.values()):
        sentences.append("Gradients that a call does not return are checked only with `backward`.")
    return " ".join(sentences)
