"""A folder's shares and pages, from made-up samples with planted speedups."""

import dataclasses
import json
import subprocess
from types import SimpleNamespace
from xml.etree import ElementTree

import pandas as pd
import pytest
from tests.support.kernelbench import problem, solution, write_files

from fusebench.analysis.shares import FASTER, Outcome, shares_table
from fusebench.analysis.summary import summarise
from fusebench.archive.reading import Run
from fusebench.archive.schema import CHECKS, SAMPLES, TABLES, conform
from fusebench.planning.config_file import checked_options
from fusebench.planning.pairing import pair_folders
from fusebench.report import formats, suite, suite_text
from fusebench.report.junit import write_suite_junit

ODD = 'it\'s <b>{x}|"y"'
WOBBLY = [0.2, 0.7, 0.3, 0.6, 0.4, 0.45]
# Each arm's seconds in six rounds. An arm with none crashed, and `copy` is the control.
TIMES = {
    "level1/1_fast": {"eager": 1, "compiled": 0.5, "a": 0.4, "b": None},
    "level1/2_wobbly": {"eager": 1, "compiled": 1, "a": WOBBLY},
    "level1/3_within_margin": {"eager": 1, "compiled": 1, "b": 0.99},
    "level2/1_no_compile": {"eager": 1, "compiled": None, "b": 0.1},
    "level2/2_noisy": {"eager": 1, "compiled": 1, "a": 0.45, "copy": 1.3},
    f"level2/{ODD}": {"eager": 1, "compiled": 1, "a": None},
}


def made_up_run(times):
    roles = {"eager": "baseline", "compiled": "baseline", "copy": "control"}
    case = {"workload": "bench", "case": "0", "label": "x", "device": "cpu", "clock": "wall"}
    case |= dict.fromkeys(["position", "warmups", "calls", "pid"], 1) | {"margin": 0.02}
    case |= {"measured_at": pd.Timestamp(0, tz="UTC"), "error": "it broke"}
    case |= {name: 0.0 for name in SAMPLES if name.endswith("_seconds")}
    rows = [
        case
        | {"arm": arm, "role": roles.get(arm, "fused"), "round": x, "measurement_id": f"{arm}{x}"}
        | {"status": "ok" if each else "crashed", "copy_of": "eager" if arm == "copy" else None}
        | {"use": arm, "code_digest": arm, "seconds": each[x] if isinstance(each, list) else each}
        for arm, each in times.items()
        for x in range(6 if each else 1)
    ]
    samples = conform(pd.DataFrame(rows), SAMPLES)
    checks = conform(samples.loc[samples.status == "ok", ["measurement_id"]], CHECKS)
    tables = {name: conform(pd.DataFrame(), columns) for name, columns in TABLES.items()}
    tables |= {"samples": samples, "checks": checks, "summary": summarise(samples, checks)}
    return Run(**tables, provenance={"run": "1"}, config_text="")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    files = {f"p/{x}.py": problem() for x in [*TIMES, "level1/4_unsolved", "level2/3_bad"]}
    files |= {f"{x}/{name}.py": solution() for name in TIMES for x in "ab" if x in TIMES[name]}
    write_files(folder, files | {"a/3_bad.py": solution(), "b/stray.py": solution()})
    reason = f"{folder}/p/level2/3_bad.py raised OSError: /home/ann/data/x.npy"
    results = {"level2/3_bad.py": suite.JobResult(Outcome(2, reason, arms=["a"]), folder, False)}
    runs = {}
    for number, (name, times) in enumerate(TIMES.items()):
        (archive := folder / f"{number}/archive").mkdir(parents=True)
        runs[archive] = run = made_up_run(times)
        shown = run.summary[run.summary.role == "fused"].drop(columns="device")
        shown = shown.assign(gate=shown.gate.mask(shown.problem != "", "fail"))
        outcome = Outcome(3, arms=list(shown.arm), candidates=shown.to_dict("records"))
        results[f"{name}.py"] = suite.JobResult(outcome, archive, False)
    pairing = pair_folders([folder / x for x in "pab"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(suite, "read_run", runs.get)
        return suite.gather(pairing, results, checked_options({}), True, True, "")


def test_only_a_whole_interval_beyond_the_bar_counts(report):
    right = report.table[report.table.gate == "pass"].set_index("case")
    assert (
        right.speedup_eager["level1/2_wobbly"] > 2 and right.speedup_low_eager["level2/2_noisy"] > 2
    )
    assert {case: list(row) for case, row in right[FASTER].fillna(False).iterrows()} == {
        "level1/1_fast": [True, True, True, False],
        "level1/2_wobbly": [True, False, True, False],
        "level1/3_within_margin": [False, False, False, False],
        "level2/1_no_compile": [True, True, False, False],
        "level2/2_noisy": [True, False, True, False],
    }
    assert "compiled failed" in right.warning["level2/1_no_compile"]


def test_every_share_is_of_all_the_problems_of_its_group(report):
    counts = report.shares.fillna("all").set_index(["folder", "group"])
    keys = ["problems", "no_solution", "not_judged", "right", "over_2x_eager", "solutions"]
    assert list(counts.loc[("all", "all"), keys]) == [8, 1, 1, 5, 2, 8]
    assert list(counts.loc[("all", "level2"), keys]) == [4, 0, 1, 2, 1, 4]
    assert list(counts.loc[("b", "level1"), keys]) == [4, 2, 0, 1, 0, 2]
    assert report.status == 2, "bad input is graver than an undecided speedup"


def test_what_got_no_verdict_is_listed_everywhere_and_names_stay_text(report, tmp_path):
    suite.publish(report, tmp_path, tmp_path / "reports")
    write_suite_junit(report.runs, report.table, tmp_path / "junit.xml")
    html, markdown, xml = (
        (tmp_path / x).read_text() for x in ("index.html", "summary.md", "junit.xml")
    )
    for text in (html, markdown, xml, formats.json_rows(report.table)):
        assert all(x in text for x in ("no solution was found", "raised OSError", "stray.py"))
        assert "/home/ann" not in text and str(tmp_path.parent) not in text
    assert "<b>" not in html and r"\<b\>{x}\|" in markdown and "62% (5)" in markdown
    assert all(
        (tmp_path / x).is_dir() and f'href="{x}/index.html"' in html for x in report.archives
    )
    root = ElementTree.fromstring(xml)
    assert (root.get("failures"), root.get("skipped")) == ("5", "1")
    assert len(json.loads(formats.json_rows(report.table))) == 10
    assert "REFUSED level2/3_bad: 3_bad.py raised" in suite_text.outcome_text(report)


def test_the_terminal_lists_findings(report):
    table = report.table.assign(findings=report.table.arm.map({"b": "it is far off"}).fillna(""))
    text = suite_text.outcome_text(dataclasses.replace(report, table=table))
    assert "Finding in level2/1_no_compile: b: it is far off" in text


def test_a_second_share_leaves_out_solutions_with_a_finding(report):
    table = report.table.assign(findings=report.table.arm.map({"b": "it is far off"}).fillna(""))
    (total, *_) = shares_table(table, SimpleNamespace(folders=[])).itertuples()
    assert (total.right, total.no_finding) == (5, 3) and report.shares.no_finding[0] == 5


def test_a_damaged_report_shows_by_its_hashes_and_is_written_anew(report, tmp_path):
    def is_whole():
        return not subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=latest).returncode

    latest = tmp_path / "reports/latest"
    assert suite.publish(report, tmp_path, latest.parent) and is_whole()
    (latest / "summary.md").write_text("All are faster.")
    assert not is_whole()
    assert suite.publish(report, tmp_path, latest.parent) and is_whole()


def test_reports_are_added_only_if_they_differ_and_replace_no_file(report, tmp_path):
    reports = tmp_path / "reports"
    assert suite.publish(report, tmp_path, reports) and not suite.publish(report, tmp_path, reports)
    first = (reports / "latest").resolve()
    (tmp_path / "summary.md").unlink()
    (tmp_path / "summary.md").write_text("mine")
    changed = suite.SuiteReport(**vars(report) | {"others": {"a/plot.py": "it plots"}})
    assert suite.publish(changed, tmp_path, reports)
    assert "it plots" in (tmp_path / "summary.md").read_text()
    assert "it plots" not in (first / "summary.md").read_text()
    assert [x.read_text() for x in reports.glob("before-*")] == ["mine"]
