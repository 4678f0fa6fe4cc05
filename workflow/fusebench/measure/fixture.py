"""Draw or read the inputs of one case."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fusebench.api.arrays import is_discrete, to_host
from fusebench.api.binding import Scope
from fusebench.api.nesting import flatten
from fusebench.api.stored import Stored, save_arrays
from fusebench.api.workload import Workload
from fusebench.errors import InputError, in_case, located, require_known, users_code
from fusebench.measure.records import Fixture, FixtureFacts
from fusebench.planning.digests import data_digest, file_digest
from fusebench.planning.specs import FixtureSpec, Parameters


def draw_fixture(spec: FixtureSpec, workload: Workload, folder: Path) -> Fixture:
    parameters = spec.parameters
    with in_case(spec.workload.name, parameters):
        with users_code("the fixture"):
            inputs = store_inputs(workload, parameters, spec.files, spec.dtypes, folder)
        with located("`constant`, `in_place` and `domain`"):
            for name in (*workload.constant, *workload.in_place, *workload.domain):
                require_known(name, inputs.trees, "input")
        with located("`multiples`"):
            for name in workload.multiples:
                require_known(name, parameters, "parameter")
        copies = inputs.copies()
        scope = Scope(workload, parameters, copies, files=spec.files, inputs=copies)
        with users_code("`simulated_seconds`"):
            simulated_seconds = float(scope.evaluate(workload.simulated_seconds) or 0)
        with users_code("`synaptic_events`"):
            synaptic_events = float(scope.evaluate(workload.synaptic_events) or 0)
    files = {key: file_digest(path) for key, path in spec.files.items()}
    if spec.referred_files:
        files["referred files"] = data_digest(list(map(file_digest, spec.referred_files)))
    facts = FixtureFacts(
        sha256=data_digest([file_digest(path) for path in sorted(folder.iterdir())]),
        shapes={name: array.shape for name, array in inputs.items()},
        dtypes=inputs.dtypes,
        gradients={name: x.dtype for name, x in inputs.layouts.items() if x.requires_grad},
        files=files,
        simulated_seconds=simulated_seconds,
        synaptic_events=synaptic_events,
    )
    return Fixture(folder, facts)


def store_inputs(
    workload: Workload,
    parameters: Parameters,
    files: Mapping[str, Path],
    dtypes: Mapping[str, str],
    folder: Path,
) -> Stored:
    drawn = draw_inputs(workload, parameters, files)
    backward = Scope(workload, parameters).evaluate(workload.backward)
    save_arrays(folder, drawn, dtypes, _differentiated(backward, drawn))
    return Stored(folder)


def draw_inputs(
    workload: Workload, parameters: Parameters, files: Mapping[str, Path]
) -> dict[str, Any]:
    drawn = Scope(workload, parameters, files=files).evaluate(workload.fixture)
    if not isinstance(drawn, Mapping):
        raise InputError('it must return the inputs by name, as in {"x": array}')
    return {str(name): x.item() if isinstance(x, np.generic) else x for name, x in drawn.items()}


def _differentiated(backward: Any, drawn: Mapping[str, Any]) -> list[str]:
    """Those that `backward` names, or else all floating arrays unless the fixture marks some."""
    if not backward:
        return []
    leaves, _ = flatten(drawn)
    if backward is not True:
        with located("`backward`"):
            for name in backward:
                require_known(name, [*drawn, *leaves], "input")
        return list(backward)
    if any(getattr(x, "requires_grad", False) for x in leaves.values()):
        return []
    arrays = {name: x for name, x in leaves.items() if hasattr(x, "dtype")}
    return [name for name, x in arrays.items() if not is_discrete(to_host(x))]
