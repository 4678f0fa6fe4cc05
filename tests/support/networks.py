from pathlib import Path

import pytest

from spikefuse.io import ReadOptions, read_network

PUBLIC = Path(__file__).parents[3] / "shared/data"
needs_public_data = pytest.mark.skipif(
    not PUBLIC.exists(), reason="the public data files are not beside this checkout"
)
# Neighbours that a float64 cannot tell apart.
A, B, C, D = (720575940600000001 + step for step in range(4))


def written(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def read_text(folder, text, **options):
    return read_network(written(folder, "my edges.csv", text), ReadOptions(**options))


def named(network):
    ends = (network.ids[x].tolist() for x in (network.sources, network.targets))
    return dict(zip(zip(*ends, strict=True), network.weights.tolist(), strict=True))
