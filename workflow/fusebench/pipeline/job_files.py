"""What a rule hands to its job: parameters, and the files of the records that it reads and writes.

A record is stored as JSON. If it has a `folder` of arrays, that lies beside it under the same name.
"""

import contextlib
import functools
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter

from fusebench.api.loading import load_workload
from fusebench.api.workload import Workload
from fusebench.errors import users_code
from fusebench.measure.caches import BY_CONTENT, EXTENSIONS, KeptCaches
from fusebench.measure.data_files import data_files
from fusebench.measure.file_log import log_to, read_log
from fusebench.measure.forks import ForkServers
from fusebench.measure.launcher import Workspace
from fusebench.measure.loaded_code import loaded_files, logging_files, watching_code
from fusebench.pipeline.dependencies import Dependencies, Generation
from fusebench.pipeline.lifecycle import CACHES
from fusebench.planning.specs import WorkloadSource

T = TypeVar("T")
FORKS = ForkServers()  # of a job with rounds; its server may have started them ahead
_REVISIONS = Path("results/revisions")


@dataclass(frozen=True)
class Job:
    params: Mapping[str, object]
    inputs: Mapping[str, Sequence[Path]]
    outputs: Mapping[str, Path]

    def param(self, name: str, kind: type[T]) -> T:
        return TypeAdapter(kind).validate_python(self.params[name])

    def read_each(self, name: str, kind: type[T]) -> list[T]:
        adapter, records = TypeAdapter(kind), []
        for path in self.inputs[name]:
            data = json.loads(path.read_bytes())
            if "folder" in data:  # results/ may have been moved since
                data["folder"] = path.with_suffix("")
            records.append(adapter.validate_python(data))
        return records

    def read(self, name: str, kind: type[T]) -> T:
        (record,) = self.read_each(name, kind)
        return record

    def by_name(self, name: str, kind: type[T]) -> dict[str, T]:
        """By the stems of their files, which name a case or a workload."""
        stems = (path.stem for path in self.inputs[name])
        return dict(zip(stems, self.read_each(name, kind), strict=True))

    def write(self, name: str, record: object) -> None:
        self.outputs[name].write_text(to_json(record))

    @contextlib.contextmanager
    def workspace(
        self, source: WorkloadSource, ignored: Sequence[Path] = ()
    ) -> Iterator[Workspace]:
        """What is loaded or read inside, but not from `ignored`, reruns the job on a change."""
        dependencies = Dependencies(self.param("generation", Generation), source, ignored)
        caches = KeptCaches(CACHES.resolve(), (*BY_CONTENT, EXTENSIONS))
        yield Workspace(_REVISIONS.resolve(), dependencies.add, dependencies.add_data, caches)
        dependencies.remember()

    @contextlib.contextmanager
    def workload(self, source: WorkloadSource) -> Iterator[Workload]:
        """Its code runs in the user's folder. What it reads is noted, if the job tracks that."""
        before = harness_files()
        # In a file, so that a pool's or a DataLoader's forked workers add to it.
        with tempfile.NamedTemporaryFile() as log:
            with (
                contextlib.chdir(source.folder),
                contextlib.redirect_stdout(sys.stderr),
                logging_files(log_to(Path(log.name))),
                watching_code(),
            ):
                with users_code(source.name):
                    workload = load_workload(source.name, source.file)
                yield workload
            notes = read_log(Path(log.name))
        if "generation" in self.params:
            with self.workspace(source) as workspace:
                workspace.on_loaded(list(loaded_files().keys() - before))
                workspace.on_data(data_files(notes, os.environ))


@functools.cache
def harness_files() -> frozenset[str]:
    """The code that was loaded at the first call, which comes before any of a workload's."""
    return frozenset(loaded_files())


def to_json(record: object) -> str:
    """Not by pydantic, which would write an infinite error as null."""

    def plain(value: object) -> object:
        if is_dataclass(value) or isinstance(value, BaseModel):
            return vars(value)
        return dict(value) if isinstance(value, Mapping) else str(value)

    return json.dumps(record, default=plain)
