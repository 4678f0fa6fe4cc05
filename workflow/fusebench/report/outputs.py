"""Regroup the figures that a workload drew of its arms' outputs."""

import json
from dataclasses import dataclass, field

from fusebench.archive.schema import Row
from fusebench.report.content import Comparison, records


@dataclass(frozen=True)
class Pictures:
    """Those of one case."""

    rasters: list[tuple[str, Row]] = field(default_factory=list)  # each with its arm
    boxes: dict[str, dict[str, Row]] = field(default_factory=dict)  # by title and arm


def pictures(comparison: Comparison) -> dict[str, Pictures]:
    """By the label of the case. An arm that failed is shown too, since that may say why."""
    found: dict[str, Pictures] = {}
    drawn = comparison.samples.query("role != 'control'").dropna(subset="figures")
    for row in records(drawn.drop_duplicates(["case", "arm"])):
        case = found.setdefault(row["label"], Pictures())
        for figure in json.loads(row["figures"]):
            if figure["kind"] == "raster":
                case.rasters.append((row["arm"], figure))
            else:
                case.boxes.setdefault(figure["title"], {})[row["arm"]] = figure
    return found
