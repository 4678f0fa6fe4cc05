"""What the command prints about a folder of problems."""

from collections.abc import Sequence

import pandas as pd

from fusebench.analysis.shares import NO_SOLUTION, Outcome
from fusebench.planning.pairing import Pairing
from fusebench.report import formats
from fusebench.report.content import records
from fusebench.report.suite import SuiteReport

_LISTED, _WIDTH = 10, 200  # the report has the rest


def opening_lines(pairing: Pairing, pending: int) -> list[str]:
    solutions = [len(x.solutions) for x in pairing.problems]
    count = sum(map(bool, solutions))
    return [
        f"Problems: {len(solutions)}, of which {count} with a solution. Solutions: "
        f"{sum(solutions)}. Jobs: {pending} to run, {count - pending} done before.",
        *_first([f"Not paired: {name}: {why}." for name, why in pairing.unpaired.items()]),
        *_first([f"Not run: {name}: {what}." for name, what in pairing.others.items()]),
    ]


def progress_line(name: str, outcome: Outcome) -> str:
    said = f"no verdict: {outcome.reason}"
    if rows := outcome.candidates:
        right = [x for x in rows if x["gate"] == "pass"]
        said = f"{len(right)} of {len(rows)} right"
        if best := max((x for x in right if x["speedup"]), key=lambda x: x["speedup"], default={}):
            said += f", {'at best ' * (len(right) > 1)}{formats.factor(best['speedup'])}"
            said += f" ({formats.interval(best)}) against {best['baseline']}"
    return _line(f"{name}: {said}")


def waiting_line(started: Sequence[str]) -> str:
    return _line(f"Running {', '.join(started)}" if started else "Waiting for a job to start")


def outcome_text(report: SuiteReport) -> str:
    titles = {"right": "right", "no_finding": "without a finding"}
    for key, title in report.baselines.items():
        titles |= {f"over_{x}_{key}": f">{x} {title}" for x in ("1x", "2x")}
    shares = [
        {
            "": _line(", ".join(filter(None, [row["folder"], row["group"]])) or "all"),
            "problems": row["problems"],
            **{x: f"{row[key]} ({row[key] / row['problems']:.0%})" for key, x in titles.items()},
        }
        for row in records(report.shares)
    ]
    faults, warnings, findings = [], [], []
    for row in records(report.table):
        place = row["case"] or row["file"]
        if row["verdict"] != NO_SOLUTION and row["problem"]:
            faults.append(f"{row['verdict'].upper()} {place}: {row['problem']}")
        elif row["requirement"] not in ("", "met"):
            figures = f"{formats.factor(row['speedup'])} ({formats.interval(row)})"
            faults.append(f"{row['requirement'].upper()} {place}: {row['arm']} reaches {figures}")
        warnings += [f"FAILED {place}: {x}" for x in row["warning"].splitlines()]
        findings += [f"Finding in {place}: {row['arm']}: {x}" for x in row["findings"].splitlines()]
    total = report.shares.iloc[0]
    notes = [
        f"Shares are of all problems, also the {total.no_solution} without a solution and the "
        f"{total.not_judged} that got no verdict.",
        *(["With --strict, a solution with a finding counts as wrong."] if findings else []),
        *(["Faster means that the whole 95% interval is."] if report.baselines else []),
        *([f"CPU run: no GPU was used ({report.cpu_reason})."] if report.cpu_reason else []),
    ]
    table = pd.DataFrame(shares).to_string(index=False)
    listed = [line for lines in (findings, faults, warnings) for line in _first(lines)]
    return "\n".join(["", table, "", *notes, *listed])


def _first(lines: Sequence[str]) -> list[str]:
    lines = list(dict.fromkeys(lines))
    rest = len(lines) - _LISTED
    return [*map(_line, lines[:_LISTED]), *([f"The report has {rest} more."] if rest > 0 else [])]


def _line(text: str) -> str:
    """A file's name may hold a line break, or a terminal's control codes."""
    text = formats.printable(" ".join(text.split()))
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}..."
