"""What a rule hands to its stage."""

import importlib
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusebench.locks import workflow_lock


@dataclass(frozen=True)
class Job:
    spec: dict[str, Any]
    inputs: dict[str, list[Path]]
    outputs: dict[str, Path]

    def input(self, name: str) -> Path:
        (path,) = self.inputs[name]
        return path


def run_job(snakemake: Any) -> None:
    """Run the stage that has the rule's name. Standard error goes to the rule's log."""
    inputs = {
        name: [Path(path) for path in ([paths] if isinstance(paths, str) else paths)]
        for name, paths in snakemake.input.items()
    }
    outputs = {name: Path(path) for name, path in snakemake.output.items()}
    job = Job(json.loads(snakemake.params.get("spec", "{}")), inputs, outputs)
    with Path(snakemake.log[0]).open("w") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    with workflow_lock(timing=snakemake.rule == "rounds"):
        importlib.import_module(f"fusebench.stages.{snakemake.rule}").run(job)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, data: object) -> None:
    path.write_text(json.dumps(data, indent=1) + "\n")
