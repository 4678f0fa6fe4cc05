"""The parameters with which any built-in workload takes its wiring from a file."""

import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_serializer, model_validator

from fusebench import InputError
from fusebench.settings import Amount, Settings
from fusebench.workloads.common.simulators import as_bad_config

if TYPE_CHECKING:
    from spikefuse.io import Network

NETWORK_FILES = ("network", "network_neurons", "network_signs")
_ADDITIONS = (*NETWORK_FILES[1:], "network_options")
_SPARSE = ("transmitter", "unlabelled", "delay", "only_listed", "exact_ids")
_Values = Annotated[list[str], BeforeValidator(lambda x: x if isinstance(x, list) else [x])]


class NetworkOptions(Settings):
    """Those of spikefuse.io.ReadOptions that name no file."""

    source: str | None = None
    target: str | None = None
    weight: str | None = None
    sign: str | None = None
    where: dict[str, _Values] = {}  # noqa: RUF012
    min_synapses: Amount = 0
    inhibitory: _Values | None = None
    transmitter: dict[str, Literal[1, -1, 0]] = {}  # noqa: RUF012
    unlabelled: Literal[1, -1, 0] | None = None
    delay: str | None = None
    only_listed: bool = False
    exact_ids: bool = False
    id_column: str | None = None
    member: str | None = None
    layout: Literal["edges", "matrix"] | None = None

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A case is known by these values, so an option that it does not use must not show."""
        unused = {key for key in _SPARSE if getattr(self, key) == getattr(NetworkOptions(), key)}
        return {key: x for key, x in dump(self).items() if key not in unused}


class NetworkParameters(Settings):
    network: str | None = None
    network_neurons: str | None = None
    network_signs: str | None = None
    network_options: NetworkOptions | None = None

    @model_validator(mode="after")
    def _additions_need_a_network(self) -> Self:
        for key in _ADDITIONS:
            if self.network is None and getattr(self, key) is not None:
                raise ValueError(f"`{key}` needs `network`")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_additions(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A case is known by these values, in archives too."""
        unused = self._unused()
        return {key: x for key, x in dump(self).items() if key not in unused}

    def _unused(self) -> set[str]:
        return {key for key in _ADDITIONS if getattr(self, key) is None}

    @staticmethod
    def referred_files(files: Mapping[str, Path]) -> list[Path]:
        """The harness hashes these too."""
        if "network" not in files:
            return []
        from spikefuse.io import referred_files

        with as_bad_config():
            return referred_files(files["network"])


def read_case_network(
    parameters: NetworkParameters, files: Mapping[str, Path], counts: bool = False
) -> "Network":
    """`counts` asks for signed synapse counts, where a file has strengths too."""
    options = (parameters.network_options or NetworkOptions()).model_dump_json()
    paths = [*files.values(), *parameters.referred_files(files)]
    modified = tuple(path.stat().st_mtime_ns for path in paths)
    return _read(*map(files.get, NETWORK_FILES), options, counts, modified)


@functools.lru_cache(maxsize=1)
def _read(
    path: Path,
    neurons: Path | None,
    signs: Path | None,
    options: str,
    counts: bool,
    modified: tuple[int, ...],
) -> "Network":
    """Cached, since every case of a sweep asks."""
    from spikefuse.io import ReadOptions, read_network

    with as_bad_config():
        chosen = ReadOptions(neurons=neurons, signs=signs, **json.loads(options))
        network = read_network(path, chosen, counts=counts)
    if not network.weights.any():
        raise InputError(f"{path}: every weight is zero, so there is nothing to time")
    return network
