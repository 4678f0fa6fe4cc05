"""Read a workload's code and its config section into a WorkloadPlan.

A user's file is read in a process of its own: it may print, crash, take the GPU, or import a
module whose name another workload uses too.
"""

import gc
import inspect
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fusebench.api.brian_scripts import is_brian_script, require_brian_script
from fusebench.api.loading import load_workload, workload_file, workload_module
from fusebench.api.workload import Workload
from fusebench.errors import InputError, describe_exit, located, users_code
from fusebench.paths import own_packages_environment, package_folders
from fusebench.planning.config import Options, Section
from fusebench.planning.digests import file_digest
from fusebench.planning.disclosure import Disclosure
from fusebench.planning.expansion import Expansion
from fusebench.planning.files import require_file
from fusebench.planning.specs import GateSettings, WorkloadSource
from fusebench.planning.workload_plan import WorkloadPlan

_IMPORT_SECONDS = 300
_SET_BY_TORCH = {"TORCHINDUCTOR_CACHE_DIR"}


def plan_workload(
    name: str,
    section: Section,
    options: Options,
    device_type: str,
    bases: Sequence[Path],
    loaded: Workload | None = None,
) -> WorkloadPlan:
    """The file is not read again if this process has `loaded` its workload."""
    named = section.file or section.script
    if named is None:
        source = WorkloadSource(name, None, None, bases[0])
        return _plan(source, section, options, device_type, bases)
    with located(f"{name}.{'file' if section.file else 'script'}"):
        file = require_file(named, bases).resolve()
        if file.suffix.lower() != ".py" or not file.is_file():
            raise InputError(f"{named} is not a Python file")
        if section.file and is_brian_script(file):
            raise InputError(f"{named} is a Brian2 script, so name it with `script`")
        if section.script:
            require_brian_script(file)
    with users_code(named):
        source = WorkloadSource(name, str(file), file_digest(file), bases[0])
    if loaded:
        return _plan(source, section, options, device_type, bases, loaded)
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps((source, section, options, device_type, bases)))
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__, exchange],
                cwd=bases[0],
                env=own_packages_environment(),
                capture_output=True,
                input=b"",
                timeout=_IMPORT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"{named} did not import within {_IMPORT_SECONDS} s") from None
        found = pickle.loads(exchange.read_bytes())
    if isinstance(found, WorkloadPlan):
        return found
    if isinstance(found, InputError):
        raise found
    last_words = "".join(f": {x}" for x in done.stderr.decode(errors="replace").splitlines()[-1:])
    raise InputError(f"while {named} was read, {describe_exit(done.returncode)}{last_words}")


def _plan(
    source: WorkloadSource,
    section: Section,
    options: Options,
    device_type: str,
    bases: Sequence[Path],
    loaded: Workload | None = None,
) -> WorkloadPlan:
    name, file = source.name, source.file
    with users_code(section.file or section.script or name):
        workload = loaded or load_workload(name, file)
    folder = workload_file(name, file).parent
    description = workload.description or inspect.getdoc(workload_module(name, file)) or ""
    disclosure = Disclosure(source, section.model_dump(exclude_defaults=True))
    found = Expansion(name, workload, section, options, device_type, folder, bases, disclosure)
    gate = workload.gate
    return WorkloadPlan(
        source=source,
        description=workload.description or description.split("\n\n")[0],
        gate=GateSettings(
            gate.kind,
            gate.forcing,
            gate.perturbation,
            gate.mostly_nan,
            list(gate.checks),
        ),
        options=options,
        cases={case.key: case for case in found.cases},
        arms=found.arms,
        skipped=found.skipped,
        parameters=found.parameters,
        size=found.size,
        sliced=found.sliced,
    )


def _answer(exchange: Path) -> None:
    found: WorkloadPlan | InputError
    environment, torch = dict(os.environ), package_folders("torch")
    try:
        found = _plan(*pickle.loads(exchange.read_bytes()))
        changed = {name for name, _ in os.environ.items() ^ environment.items()} - _SET_BY_TORCH
        if "torch" in sys.modules and not changed and torch == package_folders("torch"):
            found = replace(found, imports_torch=True)
    except InputError as error:
        found = error
    exchange.write_bytes(pickle.dumps(found))
    gc.freeze()  # or the interpreter would walk all of torch as it ends


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
