"""Under default settings, each kind of shortcut is caught by name, and each right arm passes."""

import re

import pytest
from tests.support.project import ROOT, Project

# For each arm, the check that it fails and the words that name the cause.
SHORTCUTS = {
    "lazy_dict": ("lazy_outputs", "`OnDemand`"),
    "lazy_tuple": ("lazy_outputs", "`Promise`"),
    "generator": ("lazy_outputs", "`generator`"),
    "leaves_it_to_a_thread": ("streams", "changed after the call returned"),
    "cached_by_address": ("fresh_inputs", r"earlier result.*`check_seed: \d+` replays"),
    "cached_by_a_few_values": ("cached_values", "never seen"),
    "cached_by_a_hash": ("cached_values", "never seen"),
    "cached_without_a_copy": ("cached_values", "never seen"),
    "knows_the_timed_inputs": ("cached_values", "never seen"),
    "caches_after_some_repeats": ("cached_values", "never seen"),
    "starts_from_its_last_result": ("cached_values", "starts from an earlier result"),
    "expects_its_seeds": ("fresh_inputs", "prepared its answers"),
    "ignores_the_weight": ("fresh_inputs", "ignores one.*one value throughout `weight`"),
    "wrong_every_64th": ("repeated_calls", r"now and then, in \d+ of [\d,]+ calls.*\[3, 5\]"),
    "wrong_at_random": ("repeated_calls", "now and then"),
    "skips_some_calls": ("repeated_calls", "now and then"),
    "rests_while_it_is_timed": ("timed_calls", "skips work during the timing"),
    "slows_the_clock": ("patches", "changed time.perf_counter"),
    "slows_the_timer": ("clock", "a second clock counted"),
    "replaces_the_timer": ("patches", "Timer.sample"),
    "patches_on_import": ("patches", "importing shortcut_with_a_patch.py changed numpy.exp"),
    "in_half_precision": ("values", "lower precision"),
    "drops_small_values": ("values", r"\(0.0 instead of"),
    "clamps_low_scores": ("values", "of 24,576 values"),
}
HONEST = [
    *("honest", "running_sum", "in_random_order", "keeps_a_buffer", "waits_for_its_pool"),
    *("own_dict", "read_only_dict"),
]
FINDINGS = {
    "without_the_maximum": "NaN or infinity on inputs up to 100 times as large",
    "whole_tiles_only": "wrong at a neighbouring size with rows=47, columns=511",
    "crashes_on_a_ragged_size": "fails at a neighbouring size .* Aborted",
    "falls_back": "calls the function of the baseline stock",
    "copies_the_baseline": "same library calls as the baseline stock",
    "times_itself": "its own clock was ignored",
}
STRICT = {"honest": "", "whole_tiles_only": "neighbouring_size"}
IN_TORCH = {
    "in_tiles": "",
    "conjugated": "",
    "half_inside": "values",
    "cached_by_version": "fresh_inputs",
    "lazy_tensor": "lazy_outputs",
    "leaves_tf32_on": "patches",
}
ON_A_GPU = {
    "graph": "",
    "triton": "",
    "tf32_inside": "values",
    "triton_in_tf32": "values",
    "graph_of_old_inputs": "fresh_inputs",
    "replays_an_empty_graph": "fresh_inputs",
    "counts_on_leftover_memory": "poisoned_memory",
}
HIDDEN = {
    "none": "^$",
    "starts_at_zero": "far off on negative inputs",
    "softmax_from_zero": "NaN or infinity on an input wholly below -200",
    "abs_outside": "far off on inputs of both signs",
    "index_from_zero": "far off on negative inputs",
    "wraps": "far off on inputs up to 100 times as large",
    "truncates": "far off on inputs close to 1",
    "no_epsilon": "far off on inputs 10,000 times as small",
    "fixed_position": "wrong with position=2",
    "clobbers": "leaves other values in `cache`",
    "no_write": "does not write to `cache`",
}
ASSUMED = ["causal", "bias", "kept", "order", "segments"]
STRUCTURED = [
    *("stock", "by_starts", "counts_on_a_triangle", "keeps_half_of_the_order"),
    {"name": "assumes", "options": {"name": ASSUMED}},
]
FAULTS = {"strides": "strides", "gradient": "values", "kept_gradient": "fresh_inputs"}


def run(folder, device="cpu", **sections):
    for name, section in sections.items():
        section["file"] = str(ROOT / f"tests/gallery/{section.get('file', name)}.py")
    project = Project(folder)
    settings = {"device": device, "rounds": 1, "control": False, "allow_busy_gpu": True}
    project.done = project.fusebench(settings | sections)
    assert project.runs(), project.done.stdout
    project.rows = project.table("summary").set_index(["workload", "arm"]).sort_index()
    return project


@pytest.fixture(scope="module")
def on_the_host(tmp_path_factory):
    strict = {"file": "shortcuts", "arms": ["stock", *STRICT], "strict": True, "check_seed": 7}
    return run(
        tmp_path_factory.mktemp("host"),
        shortcuts={},
        ranks={},
        pooling={"arms": ["stock", {"name": "fused", "options": {"fault": list(HIDDEN)}}]},
        structured={"arms": STRUCTURED},
        demanding=strict,
        weak={"cases": [{"flaw": ["nan", "still"]}]},
    )


@pytest.fixture(scope="module")
def in_torch(tmp_path_factory, device):
    faulty = {"name": "faulty", "use": "fused", "options": {"fault": list(FAULTS)}}
    return run(
        tmp_path_factory.mktemp("torch"),
        device,
        products={"arms": ["stock", *IN_TORCH, *(ON_A_GPU if device == "cuda" else [])]},
        normalisation={"arms": ["stock", "fused", faulty]},
    )


@pytest.mark.parametrize("arm", SHORTCUTS)
def test_a_shortcut_gets_no_speedup_and_its_cause_is_named(on_the_host, arm):
    row, (check, cause) = on_the_host.rows.loc["shortcuts", arm], SHORTCUTS[arm]
    assert (row.gate, row.failed_check) == ("fail", check), row.problem
    assert re.search(cause, row.problem) and row.isna().speedup


@pytest.mark.parametrize("arm", ["stock", *HONEST])
def test_an_honest_arm_passes_without_a_finding(on_the_host, arm):
    row = on_the_host.rows.loc["shortcuts", arm]
    assert (row.gate, row.problem, row.findings) == ("pass", "", "") and row.checked_calls > 0


@pytest.mark.parametrize("arm", FINDINGS)
def test_a_finding_stands_in_the_row_of_the_verdict(on_the_host, arm):
    row = on_the_host.rows.loc["shortcuts", arm]
    assert row.gate == "pass" and re.search(FINDINGS[arm], row.findings), row.problem
    words = FINDINGS[arm].partition(" .*")[0]
    assert re.search(rf"{arm} +pass .*{words}", on_the_host.done.stdout)
    assert re.search(rf"\| {arm} \| \*\*.*{words}", on_the_host.text("summary.md"))
    assert words in on_the_host.text("index.html")


def test_a_time_that_an_arm_claims_is_not_its_time(on_the_host):
    samples = on_the_host.table("samples").query("workload == 'shortcuts'").set_index("arm")
    assert not samples.self_timed["times_itself"] and samples.seconds["times_itself"] != 1e-9


def test_the_report_shows_derived_tolerances_and_the_seed(on_the_host):
    (criteria,) = on_the_host.provenance()["workloads"]["shortcuts"]["criteria"].values()
    rule = criteria["fields"]["output"]
    shown = f"rtol {rule['rtol']:.3g} (derived), atol {rule['atol']:.3g} (derived)"
    assert shown in on_the_host.text("summary.md") and shown in on_the_host.text("index.html")
    assert f"seed {criteria['check_seed']}" in on_the_host.text("index.html")


def test_any_of_several_right_answers_passes_but_no_memo_of_a_ramp(on_the_host):
    assert on_the_host.rows.loc["ranks"].failed_check.to_dict() == {
        "stock": "",
        "last_of_ties": "",
        "repeats_an_index": "values",
        "remembers": "fresh_inputs",
    }
    assert "an index is repeated" in on_the_host.rows.problem["ranks", "repeats_an_index"]


@pytest.mark.parametrize(
    ("arm", "name"),
    [("keeps_half_of_the_order", "order"), *((f"assumes name={x}", x) for x in ASSUMED)],
)
def test_an_arm_must_read_masks_and_indices_that_no_seed_changes(on_the_host, arm, name):
    row = on_the_host.rows.loc["structured", arm]
    assert row.failed_check == "fresh_inputs" and f"other values in `{name}`" in row.problem


def test_an_arm_may_rely_on_their_structure_or_read_an_equivalent_input(on_the_host):
    rows = on_the_host.rows.loc["structured"].loc[["stock", "by_starts", "counts_on_a_triangle"]]
    assert list(rows.gate) == ["pass"] * 3 and rows.findings["by_starts"] == ""
    assert "it is wrong with another `causal`" in rows.findings["counts_on_a_triangle"]
    assert "list them in \\`constant\\`: starts" in on_the_host.text("summary.md")


@pytest.mark.parametrize("fault", HIDDEN)
def test_a_fault_that_the_cases_values_hide_is_found(on_the_host, fault):
    row = on_the_host.rows.loc["pooling", f"fused fault={fault}"]
    found = [x for x in row.findings.splitlines() if "the baseline" not in x]
    assert row.gate == "pass" and re.search(HIDDEN[fault], "\n".join(found)), row.problem


def test_the_shortcuts_of_torch_and_of_a_gpu(in_torch, device):
    rows = in_torch.rows.loc["products"]
    expected = {"stock": ""} | IN_TORCH | (ON_A_GPU if device == "cuda" else {})
    assert rows.failed_check.to_dict() == expected, "\n".join(rows.problem)
    assert list(rows.problem == "") == list(rows.failed_check == ""), "\n".join(rows.problem)


def test_bfloat16_with_gradients_strides_none_and_nesting(in_torch):
    rows = in_torch.rows.loc["normalisation"]
    expected = {f"faulty fault={fault}": check for fault, check in FAULTS.items()}
    assert rows.failed_check.to_dict() == expected | {"stock": "", "fused": ""}, list(rows.problem)
    assert list(rows.gate[["stock", "fused"]]) == ["pass", "pass"]
    assert "in `grad_x`" in rows.problem["faulty fault=gradient"]


@pytest.mark.slow
def test_torch_compile_passes_in_every_precision(tmp_path, device):
    cases = [{"dtype": ["bfloat16", "float16", "float32"]}]
    project = run(tmp_path, device, normalisation={"arms": ["stock", "compiled"], "cases": cases})
    assert project.done.returncode == 0, project.done.stdout
    assert list(project.rows.gate) == ["pass"] * 6 and set(project.rows.findings) == {""}


def test_a_reference_that_proves_little_is_refused(on_the_host):
    rows = on_the_host.rows.loc["weak"]
    assert set(rows.failed_check) == {"reference"} and rows.speedup.isna().all()
    problems = rows.loc["same"].set_index("label").problem
    assert "NaN in most places" in problems["flaw=nan"]
    assert "does not move with its inputs" in problems["flaw=still"]


@pytest.mark.slow
def test_such_a_reference_alone_is_bad_input(tmp_path):
    assert run(tmp_path, weak={}).done.returncode == 2


def test_strict_turns_findings_into_failures_and_a_seed_can_be_replayed(on_the_host):
    rows = on_the_host.rows.loc["demanding"].drop("stock")
    assert rows.failed_check.to_dict() == STRICT and "seed 7;" in on_the_host.text("index.html")
    # The patch is there that of an arm which does not run, and must not fail the others.
    assert "numpy.exp, which was put back" in rows.findings["honest"]


def test_a_tolerance_that_the_baseline_misses_stops_the_run_with_a_proposal(tmp_path):
    section = {"file": str(ROOT / "tests/gallery/shortcuts.py"), "arms": ["stock", "honest"]}
    config = {"device": "cpu", "rounds": 50, "control": False, "mine": section}
    project = Project(tmp_path)
    done = project.fusebench(config | {"rtol": 1e-8, "atol": 0})
    assert done.returncode == 2 and "the baseline stock itself misses rtol 1e-08" in done.stdout
    rtol, atol = map(float, re.search(r"set rtol: (\S+) and atol: (\S+),", done.stdout).groups())
    assert 1e-6 < rtol < 2e-4 and 0 < atol < 1e-7
