"""Every wrong arm of tests/gallery is caught by the check that is meant for it."""

import re

import pytest
from tests.support.project import QUICK, ROOT, Project

CAUGHT_BY = {
    "plain": "",
    "reuses_its_output": "",
    "joins_its_stream": "",
    "returns_zeros": "zeros",
    "drops_last_block": "values",
    "mutates_its_input": "inputs_unchanged",
    "caches_its_result": "fresh_inputs",
    "returns_uninitialised_memory": "poisoned_memory",
    "counts_on_zeroed_memory": "poisoned_memory",
    "nobody_waits_for_it": "streams",
    "right_at_first": "later_calls",
    "wrong_at_first": "first_call",
    "moves_a_nan": "nan_positions",
    "another_shape": "shape",
    "another_dtype": "dtype",
    "another_name": "fields",
}
# Starting torch takes seconds, so it gets the arms whose checks depend on the library.
IN_TORCH = ["mutates_its_input"]
TORCH_ON_A_GPU = [
    *("reuses_its_output", "caches_its_result", "counts_on_zeroed_memory"),
    *("joins_its_stream", "nobody_waits_for_it", "waits_for_nobody"),
]


def expected_checks(device):
    checks = CAUGHT_BY | ({"waits_for_nobody": "streams"} if device == "cuda" else {})
    in_torch = IN_TORCH + (TORCH_ON_A_GPU if device == "cuda" else [])
    return checks | {f"torch_{name}": checks[name] for name in in_torch}


def variant(name, use="stock", role="fused", **options):
    return {"name": name, "use": use, "role": role, "options": options}


@pytest.fixture(scope="module")
def gallery(tmp_path_factory, device):
    sections = {
        "numeric": {"arms": ["stock", *expected_checks(device)]},
        "trajectory": {
            "arms": [
                *("stock", "peer", variant("delay", delay=2), variant("weight", gain=1.01)),
                variant("strong_peer", "peer", "peer", strength=1.3),
            ]
        },
        "forced": {"arms": ["stock", variant("decay", decay=0.899), variant("low", threshold=0.7)]},
        "statistical": {
            "arms": [
                *("stock", "no_noise", variant("other", stream=1), variant("gain", gain=1.04)),
                "replays",
            ]
        },
        "ordinary": {},
        "in_place": {"l2": "flushed", "clock": "device"},
    }
    for name, section in sections.items():
        section["file"] = str(ROOT / f"tests/gallery/{name}.py")
    project = Project(tmp_path_factory.mktemp("gallery"))
    done = project.fusebench({**QUICK, "device": device, **sections})
    assert done.returncode == 1 and project.runs(), done.stdout
    project.rows = project.table("summary").set_index(["workload", "arm"])
    return project


def test_each_arm_fails_the_check_that_is_meant_for_it(gallery, device):
    rows = gallery.rows.loc["numeric"].drop("stock")
    assert rows.failed_check.to_dict() == expected_checks(device), "\n".join(rows.problem)
    assert ((rows.gate == "fail") == (rows.failed_check != "")).all()
    assert (rows.speedup.isna() == (rows.gate == "fail")).all()


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        (
            "drops_last_block",
            r"`y`: 1 of 4,097 values, first at \[4096\] \(0.0 instead of 2.0, \S+x the tolerance",
        ),
        ("mutates_its_input", r"`x`: the call changed this input, .* of 4,097 values, first at \["),
        ("moves_a_nan", r"2 of 4,097 values, first at \[7\] \(0.0 instead of nan\), last at \[8\]"),
        ("another_shape", r"its shape is \[4097, 1\], not \[4097\]"),
        ("another_dtype", "its dtype is float64, not float32"),
        ("another_name", "`y`: it is missing; the arm returned `output`"),
    ],
)
def test_a_failure_says_which_field_where_and_how_far(gallery, arm, message):
    assert re.search(message, gallery.rows.problem["numeric", arm])


def test_the_trajectory_gate_names_the_first_divergent_step(gallery):
    rows = gallery.rows.loc["trajectory"]
    assert list(rows.gate) == ["pass", "pass", "fail", "fail", "fail"]
    assert list(rows.gate_kind[["stock", "peer"]]) == ["trajectory", "statistical"]
    # Nothing can differ before the first spike arrives, which a drive below 0.4 delays to step 3.
    steps = [
        re.search(r"diverges at step (\d+)", rows.problem[arm])[1] for arm in ("delay", "weight")
    ]
    assert steps[0] == steps[1] and 3 <= int(steps[0]) <= 6
    assert rows.failed_check["strong_peer"] == "statistics"


def test_the_forced_gate_checks_states_closely_and_free_runs_statistically(gallery):
    rows = gallery.rows.loc["forced"]
    assert rows.failed_check.to_dict() == {"stock": "", "decay": "forced", "low": "statistics"}
    assert set(rows.gate_kind) == {"forced"}


def test_the_statistical_gate_accepts_another_stream_but_not_another_distribution(gallery):
    rows = gallery.rows.loc["statistical"]
    assert list(rows.gate) == ["pass", "fail", "pass", "fail", "fail"]
    assert "the same bits once the inputs hold other values" in rows.problem["replays"]
    assert "`dispersion`: it is 0, outside the limits 0.9 to 1.1" in rows.problem["no_noise"]
    assert "`mean`" in rows.problem["gain"]


def test_only_declared_inputs_may_be_overwritten(gallery, device):
    rows = gallery.rows.loc["in_place"]
    assert list(rows.failed_check) == ["", "", "", "inputs_unchanged", ""], list(rows.problem)
    assert rows.findings["knows_the_gain"].startswith("it is wrong with gain=0.375")
    took_effect = ("flushed", "device") if device == "cuda" else ("warm", "wall")
    assert (rows.l2["stock"], rows.clock["stock"]) == took_effect


def test_the_report_shows_what_is_declared_near_zero(gallery):
    assert "zeros may pass: output_1 in default" in gallery.text("index.html")
    assert "zeros may pass: output_1 in default" in gallery.text("summary.md")


def test_right_arms_in_ordinary_styles_pass(gallery):
    rows = gallery.rows.loc["ordinary"]
    assert list(rows.gate) == ["pass"] * 4 + ["skipped"], list(rows.problem)
    assert rows.problem["garbled"].count(r"\udcff\x00") == 1
