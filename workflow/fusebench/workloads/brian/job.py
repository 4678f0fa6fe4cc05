"""Start a script in a process of its own, since Brian2 keeps its devices and objects globally."""

import contextlib
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from fusebench.errors import InputError, UnsupportedError, describe_exit
from fusebench.paths import own_packages_environment

# When Brian draws random numbers: never, for synapses and initial values, or also in its steps.
Noise = Literal["none", "set_up", "steps"]
NOISES: tuple[Noise, ...] = get_args(Noise)
Target = Literal["runtime", "brian2", "brian2cuda", "fused"]


@dataclass(frozen=True)
class Job:
    script: Path
    constants: Mapping[str, Any]
    precision: str | None  # None leaves it to the script
    seed: int  # 0 leaves the script's own seeds as they are
    target: Target = "runtime"
    options: Mapping[str, Any] = field(default_factory=dict)  # of the target's device
    runs: int | None = None  # the script is stopped after so many; None lets it end
    profile: bool = False
    numpy_set_up: bool = False  # as on spikefuse, so that both draw the same network
    nudge: int = 0  # which imitation of other rounding, if not 0
    built: Path | None = None  # where a standalone target's program goes


@dataclass
class Outcome:
    runs: int = 0
    simulated_s: float = 0
    noise: Noise = "none"
    loop_seconds: float = 0
    phases: dict[str, float] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    is_scripts_error: bool = False  # as opposed to one in compiling what it describes
    missing_module: str | None = None
    read: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)


def run_job(job: Job, variables: Mapping[str, str] | None = None) -> Outcome:
    plain = {"MPLBACKEND": "agg", "PYTHONHASHSEED": "0"}  # `show` returns, and sets keep one order
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps(job))
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.runner", exchange],
            env={**own_packages_environment(), **plain, "TMPDIR": folder, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=2,  # the job's log
        )
        outcome = pickle.loads(exchange.read_bytes())
    if not isinstance(outcome, Outcome):
        raise InputError(f"while {job.script.name} ran, {describe_exit(done.returncode)}")
    _announce(outcome)
    if outcome.missing_module:
        raise ModuleNotFoundError(f"No module named {outcome.missing_module!r}")
    if outcome.is_scripts_error and job.built:
        raise UnsupportedError(f"it cannot run {job.script.name}: {outcome.error}")
    if outcome.error:
        raise InputError(f"{job.script.name} stopped with {outcome.error}")
    return outcome


def _announce(outcome: Outcome) -> None:
    """The harness watches what this process reads, and cannot see into the other."""
    for name in outcome.read:
        sys.audit("fusebench.read", name)
    for name in outcome.listed:
        with contextlib.suppress(OSError):
            next(Path(name).iterdir(), None)
