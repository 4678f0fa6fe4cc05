"""Keep the outputs of samples for the gate, and the same bits only once."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from fusebench.api.stored import compress
from fusebench.measure.records import Sample
from fusebench.measure.worker.messages import Timed
from fusebench.planning.digests import file_digest


class KeptOutputs:
    def __init__(self, folder: Path, compresses: bool) -> None:
        self._folder, self._compresses = folder, compresses
        self._by_content: dict[tuple[str, ...], str] = {}

    def add(self, samples: Sequence[Sample]) -> list[Sample]:
        """Each names the folder that holds its outputs from now on."""
        kept = [self._shared(x) if isinstance(x.result, Timed) else x for x in samples]
        folders = (self._folder / x.outputs for x in kept if isinstance(x.result, Timed))
        with ThreadPoolExecutor() as pool:
            files = [file for x in folders if self._compresses for file in x.rglob("*.npy")]
            list(pool.map(compress, files))
        return kept

    def _shared(self, sample: Sample) -> Sample:
        folder = self._folder / sample.outputs
        if sample.probed or [x.name for x in folder.glob("*")] != ["timed"]:
            return sample
        content = sample.case, *map(_identity, sorted((folder / "timed").iterdir()))
        if (first := self._by_content.setdefault(content, sample.outputs)) != sample.outputs:
            shutil.rmtree(folder)
        return replace(sample, outputs=first)


def _identity(file: Path) -> str:
    """A worker links to the first sample's file if it has the same bits."""
    status = file.stat()
    return f"{status.st_ino} {status.st_mtime_ns}" if status.st_nlink > 1 else file_digest(file)
