"""Draw index.html and summary.md from the other files of a run's folder, and from nothing else."""

from pathlib import Path

from fusebench.archive.integrity import PAGES, write_whole
from fusebench.archive.reading import Run, read_run
from fusebench.report import plots
from fusebench.report.content import comparisons
from fusebench.report.findings import lacks_baseline, misses, problems, warnings
from fusebench.report.outputs import pictures
from fusebench.report.scaling import line_names, scalings
from fusebench.report.single_runs import phases, screens
from fusebench.report.templates import filled
from fusebench.report.terminal import notes
from fusebench.report.why import whys


def render(folder: Path, out: Path) -> None:
    run = read_run(folder)
    content = {
        "provenance": run.provenance,
        "config_text": run.config_text,
        "comparisons": comparisons(run),
        "problems": problems(run.outcomes),
        "misses": misses(run.summary),
        "undecided": misses(run.summary, "undecided"),
        "sequential": run.samples.sequential.any(),
        "warnings": warnings(run.outcomes),
        "lacks_baseline": lacks_baseline(run.summary),
        "gate_kinds": set(run.summary.gate_kind),
        "has_control": "control" in set(run.summary.role),
        "probed": run.samples.probed.any(),
        "plots": plots,
        "screens": screens,
        "phases": phases,
        "pictures": pictures,
        "scalings": scalings,
        "line_names": line_names,
        "whys": whys,
    }
    for name, text in {name: filled(name, content) for name in PAGES}.items():
        write_whole(out / name, text)


def fragment(run: Run) -> str:
    """The verdicts, their reasons and the picture of times, as HTML for a notebook."""
    content = {"comparisons": comparisons(run), "plots": plots, "notes": notes(run), "whys": whys}
    return filled("fragment.html", content)
