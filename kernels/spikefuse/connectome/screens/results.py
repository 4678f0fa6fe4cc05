"""What a screen found: each condition's effect on a neuron, and all rates in one table."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import dataset, parquet
from scipy.special import stdtrit

from spikefuse.connectome.files import PARQUET, metadata_of
from spikefuse.errors import InputError
from spikefuse.io import FileError, select_neurons
from spikefuse.io.errors import listed, naming
from spikefuse.io.labels import Label, Labels, described

MOST_CELLS = 50_000_000  # of a table that is held in memory
_LABELS = ("name", "cell_type")
_RATE = ["rate_hz", "rate_sd_hz"]
Choice = str | int | Iterable[int | str]


class _Known(NamedTuple):
    neurons: int
    ids: Any
    labels: Labels


class ScreenResults:
    """Of `Screen.table()`, or of the Parquet files of all parts of a screen, read on demand."""

    def __init__(self, source: pa.Table | str | Path | Sequence[str | Path]) -> None:
        if isinstance(source, pa.Table):
            schemas, self._data = [source.schema], dataset.dataset(source)
            found = [_screen_metadata(source.schema)]
        else:
            paths = [source] if isinstance(source, str | Path) else source
            if not (isinstance(paths, Sequence) and paths):
                raise InputError(
                    "give a screen's file, a list of its parts' files, or its `table()`"
                )
            schemas, found = [], []
            for path in paths:
                with naming(path, ValueError):
                    if Path(path).suffix == ".partial" or (
                        Path(f"{path}.partial").is_dir() and not Path(path).exists()
                    ):
                        raise FileError("this screen is unfinished; repeat its command to go on")
                    if Path(path).suffix.lower() not in PARQUET:
                        raise FileError("only a Parquet file says how its screen was run")
                    schemas.append(parquet.read_schema(path))
                    found.append(_screen_metadata(schemas[-1]))
            self._data = dataset.dataset(list(map(str, paths)))
        self.metadata = _of_all_parts(found, schemas)
        self._labels = [x for x in _LABELS if x in self._data.schema.names]
        # The columns that set one control apart from another.
        self.settings = ["stimulus_hz", *self.metadata["screen"]["constants"]]

    @functools.cached_property
    def conditions(self) -> pd.DataFrame:
        """A row for each one that has a perturbed neuron."""
        columns = ["exp_name", "perturbed", *(f"perturbed_{x}" for x in self._labels)]
        return self._read(
            [*columns, *self.settings], pc.field("flywire_id") == pc.field("perturbed")
        )

    @functools.cached_property
    def neurons(self) -> pd.DataFrame:
        """Those that have rows, with their labels, by id."""
        columns = ["flywire_id", *self._labels]
        found = self._data.schema.empty_table().select(columns)
        for batch in self._data.to_batches(columns, filter=self._kept(), batch_size=1 << 21):
            both = pa.concat_tables([found, pa.Table.from_batches([batch])])
            found = both.group_by(columns).aggregate([]).select(columns)
        return found.to_pandas(ignore_metadata=True).set_index("flywire_id").sort_index()

    def select(self, choice: Choice) -> list[Any]:
        """The ids that a list, `@file`, `name=...` or `cell_type=...` stands for."""
        neurons = self.neurons
        by_text = {str(x): x for x in neurons.index.tolist()}
        if isinstance(choice, str):
            places = np.arange(len(neurons), dtype=np.int32)
            labels = [
                Label(x, places, pa.array(neurons[x].fillna(""), pa.string())) for x in neurons
            ]
            choice = select_neurons(
                _Known(len(neurons), neurons.index, Labels(labels)), choice, by_text
            )
        wanted = dict.fromkeys(map(str, choice if isinstance(choice, Iterable) else [choice]))
        if absent := [x for x in wanted if x not in by_text]:
            causes = "were not kept" if self._kept() is not None else "never fired in it"
            raise InputError(
                f"the screen has no rates of {listed(absent)}, which {causes}, or are not in "
                "the network"
            )
        if not wanted:
            raise InputError("no neuron is chosen")
        return [by_text[x] for x in wanted]

    def effects(self, readout: Choice) -> pd.DataFrame:
        """Each condition's change of each readout's rate, with its 95% interval, by size."""
        ids, keys = self.select(readout), ["flywire_id", *self.settings]
        _require_cells(len(ids), len(self.conditions))
        columns = ["exp_name", "perturbed", *keys, *_RATE]
        rows = self._read(columns, pc.field("flywire_id").isin(ids))
        table = self.neurons.loc[ids].reset_index().merge(self.conditions, how="cross")
        control = rows.loc[rows.perturbed.isna(), [*keys, *_RATE]]
        control = control.rename(columns={"rate_hz": "control_hz", "rate_sd_hz": "control_sd_hz"})
        table = table.merge(control, "left", keys)
        table = table.merge(rows[["exp_name", "flywire_id", *_RATE]], "left")
        table = table.fillna(dict.fromkeys(["control_hz", "control_sd_hz", *_RATE], 0.0))
        table["effect_hz"] = table.rate_hz - table.control_hz
        margin = self.margin(table.rate_sd_hz, table.control_sd_hz)
        table["effect_low_hz"], table["effect_high_hz"] = (
            table.effect_hz + x * margin for x in (-1, 1)
        )
        order = table.assign(
            at=pd.Index(ids).get_indexer(table.flywire_id), size=-table.effect_hz.abs()
        )
        table = table.loc[order.sort_values(["at", *self.settings, "size", "perturbed"]).index]
        table.insert(0, "rank", table.groupby(keys).cumcount() + 1)
        return table.reset_index(drop=True)

    def margin(self, *spreads: Any) -> Any:
        """Half of Welch's 95% interval of one mean, or of a difference of two."""
        if not (freedom := self.metadata["trials"] - 1):
            return np.full(len(spreads[0]), np.nan)
        squares = [np.asarray(x, float) ** 2 / freedom for x in spreads]
        total, fourths = sum(squares), sum(x**2 for x in squares)
        effective = freedom * np.divide(total**2, fourths, np.ones_like(total), where=fourths > 0)
        return stdtrit(effective, 0.975) * np.sqrt(total)

    def matrix(
        self, neurons: Choice | None = None, conditions: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The rates in Hz, with a row for each neuron and a column for each `exp_name`."""
        controls = self.controls().exp_name.unique().tolist()
        names = pd.Index([*controls, *self.conditions.exp_name])
        wanted = pc.scalar(True)
        if conditions is not None:
            if absent := [x for x in conditions if x not in names]:
                raise InputError(f"the screen has no condition {listed(absent)}")
            names = pd.Index(list(dict.fromkeys(conditions)))
            wanted &= pc.field("exp_name").isin(names.tolist())
        if neurons is not None:
            ids = self.select(neurons)
        elif conditions is None:
            ids = self.neurons.index.tolist()
        else:
            ids = self.neurons.index.intersection(
                self._read(["flywire_id"], wanted).flywire_id
            ).tolist()
        _require_cells(len(ids), len(names))
        shown, rates = self.neurons.loc[ids], np.zeros((len(ids), len(names)))
        wanted &= pc.field("flywire_id").isin(
            pa.array(ids, self._data.schema.field("flywire_id").type)
        )
        rows = self._read(["exp_name", "flywire_id", "rate_hz"], wanted)
        rates[shown.index.get_indexer(rows.flywire_id), names.get_indexer(rows.exp_name)] = (
            rows.rate_hz
        )
        index = shown.set_index(self._labels, append=True).index if self._labels else shown.index
        return pd.DataFrame(rates, index, names.rename("exp_name"))

    def controls(self) -> pd.DataFrame:
        """Their rows. Without a stimulus they have none."""
        return self._read(
            ["exp_name", "flywire_id", *self.settings, *_RATE], pc.field("perturbed").is_null()
        )

    def _kept(self) -> Any:
        """With `keep`, any other neuron has a row only where it is perturbed."""
        kept = self.metadata["screen"]["keep"]
        return None if kept is None else pc.field("flywire_id").isin(kept)

    def _read(self, columns: list[str], where: Any) -> pd.DataFrame:
        with naming("the screen"):
            return self._data.to_table(columns, filter=where).to_pandas()


def neuron_of(row: Any, column: str = "flywire_id") -> str:
    """Of a row of effects: the readout, or the `perturbed` one."""
    prefix = "perturbed_" * (column == "perturbed")
    return described(row[column], *(row.get(prefix + x) for x in _LABELS))


def _screen_metadata(schema: pa.Schema) -> dict[str, Any]:
    metadata = metadata_of(schema)
    if "screen" not in metadata or "rate_hz" not in schema.names:
        raise FileError("it does not hold the rates of `spikefuse screen`")
    return metadata


def _of_all_parts(found: list[dict[str, Any]], schemas: list[pa.Schema]) -> dict[str, Any]:
    parts = [x["screen"].pop("part") for x in found]
    first, *others = (
        {
            **x,
            **x["screen"],
            "screen": 0,
            "spikefuse_version": 0,
            "parts": count,
            "columns": y.names,
        }
        for x, y, (_, count) in zip(found, schemas, parts, strict=True)
    )
    if changed := [name for name in first if any(x.get(name) != first[name] for x in others)]:
        raise InputError(f"the files are of different screens, which differ in {listed(changed)}")
    numbers = [number for number, _ in parts]
    if len(set(numbers)) < len(numbers):
        raise InputError("a part of the screen is given twice")
    if absent := sorted(set(range(1, first["parts"] + 1)) - set(numbers)):
        raise InputError(
            f"of the screen's {first['parts']} parts, these are missing: {listed(absent)}"
        )
    return found[0]


def _require_cells(neurons: int, conditions: int) -> None:
    if neurons * conditions > MOST_CELLS:
        raise InputError(
            f"{neurons:,} neurons by {conditions:,} conditions are more than {MOST_CELLS:,} "
            "values; choose fewer neurons"
        )
