"""A circuit's synapses as projections, whose rows are drawn on the device that needs them."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spikefuse import runtime
from spikefuse.engine.circuits.wiring import Rows
from spikefuse.engine.projection import Projection, Quantiles
from spikefuse.engine.threads import default_threads
from spikefuse.runtime import Gpu, Source, struct_packer
from spikefuse.stepping.memory import address, current_stream
from spikefuse.stepping.normal import segments
from spikefuse.stepping.rows import starts_of

_HEADER = Path(__file__).with_name("draw.h")
_BLOCK = 256


class Pathway(NamedTuple):
    projection: Projection
    input: int
    weights: Quantiles


class DrawnWiring(Rows):
    def __init__(
        self, neurons: int, inputs: int, pathways: Sequence[Pathway], threads: int
    ) -> None:
        """There is at least one pathway, and none is empty."""
        projections = [x.projection for x in pathways]
        lengths = np.zeros(neurons, np.int64)
        for x in projections:
            lengths[x.sources.start : x.sources.stop] += np.diff(x.starts)
        delays = [end for x in projections for end in x.delays.whole_range]
        weights = {end for x in pathways for end in x.weights.whole_range}
        self.starts, self.delay_range = starts_of(lengths), (min(delays), max(delays))
        self.delay_bits = max(delays).bit_length()
        self.is_weighted, self.largest_weight = weights != {1}, max(map(abs, weights))
        self._tables = {
            "projections": _packed(pathways),
            "projection_starts": np.concatenate([x.starts for x in projections]),
            "starts": self.starts,
            "normals": segments(),
        }
        self._job = {
            "seed": projections[0].seed,
            "projection_count": len(pathways),
            "inputs": inputs,
            "delay_bits": self.delay_bits,
            "threads": threads or default_threads(),
        }

    def sources(self, on_gpu: bool) -> list[Source]:
        return [Source(_HEADER.with_suffix(".cu" if on_gpu else ".cpp"), strict=True)]

    def rows(self, first: int, end: int, gpu: Gpu | None, arrays: Any) -> dict[str, Any]:
        count, (source,) = int(self.starts[end] - self.starts[first]), self.sources(bool(gpu))
        rows = {"synapses": arrays.empty(count, np.uint32)}
        rows |= {"weights": arrays.empty(count, np.int32)} if self.is_weighted else {}
        given = {name: arrays.asarray(x) for name, x in self._tables.items()} | rows
        fields = {"weights": 0, "first": first, "end": end, **self._job}
        job = struct_packer(_HEADER, "Drawing")(
            **fields | {k: address(x) for k, x in given.items()}
        )
        if gpu is None:
            runtime.load_cpu(source).kernel("draw")(job)
        else:
            kernel = runtime.load_cuda(source, gpu.index).kernel("draw")
            kernel.launch((end - first, 1, 1), _BLOCK, job, current_stream(arrays))
            given["normals"][:1].get()  # waits, since later calls may use other streams
        return rows


def _packed(pathways: Sequence[Pathway]) -> Any:
    projection, quantiles = (struct_packer(_HEADER, x) for x in ("Projection", "Quantiles"))
    firsts = starts_of(np.array([len(x.projection.starts) for x in pathways]))
    structs = (
        projection(
            delays=quantiles(**asdict(x.delays)),
            weights=quantiles(**asdict(weights)),
            first_start=first,
            first_source=x.sources.start,
            sources=len(x.sources),
            first_target=x.targets.start,
            targets=len(x.targets),
            input=line,
            stream=x.stream,
        )
        for (x, line, weights), first in zip(pathways, firsts, strict=False)
    )
    return np.frombuffer(b"".join(structs), np.int64)
