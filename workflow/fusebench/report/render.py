"""Draw index.html and summary.md from the other files of a run's folder, and from nothing else."""

import json
from pathlib import Path

import jinja2
import pandas as pd

from fusebench.report import formats, plots
from fusebench.report.content import comparisons
from fusebench.summary import lacks_baseline, problems


def render(folder: Path) -> None:
    samples, summary, checks = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("samples", "summary", "checks")
    )
    provenance = json.loads((folder / "provenance.json").read_bytes())
    content = {
        "provenance": provenance,
        "config": provenance["config"],
        "config_text": (folder / "config.yaml").read_text("utf-8"),
        "comparisons": comparisons(samples, summary, checks, provenance),
        "problems": problems(summary),
        "lacks_baseline": lacks_baseline(summary),
        "plots": plots,
    }
    for name in ("index.html", "summary.md"):
        text = _environment(name).get_template(f"{name}.jinja").render(content)
        (folder / name).write_text(text, "utf-8")


def _environment(name: str) -> jinja2.Environment:
    """Every value is escaped for its format, so users' text stays text."""
    is_html = name.endswith(".html")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=is_html,
        finalize=None if is_html else formats.markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "duration": formats.duration,
        "size": formats.size,
        "factor": formats.factor,
        "interval": formats.interval,
        "share": formats.share,
        "revision": formats.revision,
    }
    return environment
