"""Brian2 scripts as users have them: their config, their constants, and their runs."""

import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from tests.docs.pages import examples

from fusebench import InputError
from fusebench.cli import main
from fusebench.errors import UnsupportedError
from fusebench.planning.config import CASE_OVERRIDES, CaseOptions
from fusebench.planning.config_file import merged_config
from fusebench.planning.plan import make_plan
from fusebench.workloads.brian import FAMILIES
from fusebench.workloads.brian.arms import _fused
from fusebench.workloads.brian.constants import RESERVED, constant_kinds, with_constants
from fusebench.workloads.brian.job import Job, run_job
from spikefuse import runtime
from spikefuse.engine.arguments import KERNEL

PAGE = "docs/fusebench/brian.md"
# v gains 0.03 in a step, so that it passes 1 in every 34th.
RAMP = """
    from brian2 import *
    prefs.codegen.target = "numpy"
    cells = NeuronGroup(1, "dv/dt = 300 * Hz : 1", threshold="v > 1", reset="v = 0", method="euler")
    spikes = SpikeMonitor(cells, name="spikes")
"""


def write(file, *texts):
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(map(textwrap.dedent, texts)))
    return file


@pytest.fixture
def script(tmp_path):
    pytest.importorskip("brian2")
    return lambda *texts: Job(write(tmp_path / "my model/model.py", *texts), {}, None, 0)


def planned(folder, config):
    write(folder / "ring.py", *examples(PAGE, "python"))
    file = write(folder / "mine.yaml", yaml.safe_dump(config | {"device": "cpu"}))
    return make_plan(merged_config(file, None, {}), [folder])


def test_one_entry_gives_the_arms_their_phases_and_their_own_clocks(tmp_path):
    plan = planned(tmp_path, yaml.safe_load(*examples(PAGE, "yaml")))
    ring = plan.workloads["ring"]
    assert [x.parameters["neurons"] for x in ring.cases.values()] == [100, 10000]
    arms = {"brian2 openmp=False", "brian2 openmp=True", "brian2_phases", "fused", "fused_phases"}
    assert set(ring.arms) == {*arms, "fused (control)"}
    assert ring.rounds_spec(plan.devices["cpu"]).arms["fused"].own_clock


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"file": "ring.py"}, "ring.py is a Brian2 script, so name it with `script`"),
        ({"file": "ring.py", "script": "ring.py"}, "set either `file`"),
        ({"script": "absent.py"}, "absent.py does not exist"),
        ({"script": "plain.py"}, "neither plain.py nor a module beside it imports brian2"),
        ({"script": "broken.py"}, r"broken.py cannot be read as Python: .*line 1"),
        ({"script": "ring.py", "cases": [{"neuron": 5}]}, "the nearest valid one is `neurons`"),
        ({"script": "ring.py", "cases": [{"neurons": "many"}]}, "neurons: expected a number"),
    ],
)
def test_a_mistake_in_the_section_is_named(tmp_path, section, message):
    write(tmp_path / "plain.py", "import numpy")
    write(tmp_path / "broken.py", "from brian2 import (")
    with pytest.raises(InputError, match=message):
        planned(tmp_path, {"mine": section})


def test_a_whole_constant_stays_whole_but_takes_a_fraction(tmp_path):
    plan = planned(tmp_path, {"mine": {"script": "ring.py", "cases": [{"neurons": [8.0, 2.5]}]}})
    assert [x.label for x in plan.workloads["mine"].cases.values()] == ["neurons=8", "neurons=2.5"]


def test_a_family_refuses_the_constant_of_another(tmp_path):
    with pytest.raises(InputError, match=r"cuba\.py: unknown constant `stride`"):
        planned(tmp_path, {"brian": {"cases": [{"family": "cuba", "stride": 2}]}})


@pytest.mark.parametrize("command", ["run", "bench"])
def test_a_script_on_the_command_line_is_not_run(tmp_path, capsys, command):
    file = write(tmp_path / "model.py", "import brian2\nraise SystemExit(7)")
    assert main([command, str(file)]) == 2
    assert "{script: " in capsys.readouterr().err


def test_constants_are_replaced_and_a_text_stays_text(tmp_path):
    file = write(
        tmp_path / "model.py",
        """
        N, name = 10**3, "a"
        tau: float = -20 * ms / 2
        share = 0.8 * N
        twice = 1
        twice = 2
        label = "of the config"
        if __name__ == "__main__":
            plastic = True
        """,
    )
    assert constant_kinds(file) == {"N": int, "name": str, "tau": float, "plastic": bool}
    names, text = {"ms": 1000, "__name__": "__main__"}, '"; raise SystemExit #'
    exec(compile(with_constants(file, {"N": 5, "tau": 3, "name": text}), file, "exec"), names)
    assert [names[x] for x in ("share", "tau", "name", "plastic")] == [4, 1500, text, True]


def test_no_constant_can_hide_a_key_of_the_config():
    assert {*CASE_OVERRIDES, *CaseOptions.model_fields} <= RESERVED


def test_every_family_has_a_size_and_a_duration():
    assert len(FAMILIES) == 8
    assert all({"neurons", "duration_s"} <= set(constant_kinds(x)) for x in FAMILIES.values())


def test_a_script_runs_unchanged_and_leaves_its_folder_alone(script):
    job = script(
        RAMP,
        """
        import os, pathlib
        from settings import START
        set_device("cpp_standalone", directory="program", build_on_run=False)
        if __name__ == "__main__":
            cells.v = START + np.loadtxt("../data/offset.txt")
            store()
            run(5 * ms, report="text")
            restore()
            run(4 * ms)
            device.build(directory="program")
            np.savetxt("../data/offset.txt", [9])
            with pathlib.Path(__file__).resolve().with_name("log.txt").open("a") as log:
                print(spikes.num_spikes, file=log)
            plot(spikes.t, spikes.i)
            savefig("spikes.png")
            show()
            pathlib.Path("figures/../beside.txt").touch()
            os.chdir("tables")
            np.save("rates.npy", [1])
        """,
    )
    folder = job.script.parents[1]
    texts = {
        "my model/settings.py": "START = 0.25",
        "data/offset.txt": "0.25",
        "my model/log.txt": "",
    }
    files = [write(folder / name, text) for name, text in texts.items()]
    for name in ("figures", "tables"):
        job.script.with_name(name).mkdir()
    before = {x: x.is_file() and x.read_bytes() for x in folder.rglob("*")}
    whole = run_job(job)
    assert (whole.runs, whole.noise) == (2, "none") and whole.simulated_s == pytest.approx(0.009)
    assert set(map(str, [job.script, *files[:2]])) <= set(whole.read)
    assert {x: x.is_file() and x.read_bytes() for x in folder.rglob("*")} == before
    trials = run_job(replace(job, runs=2)).fields
    assert trials["spikes.spikes@1"].tolist() == trials["spikes.spikes"].tolist() == [[16, 0]]
    assert trials["extent.spikes@1"][1] == 50 and trials["extent.spikes"][1] == 40


def test_an_error_in_the_script_is_named_with_its_line(script):
    with pytest.raises(InputError, match=r"stopped with KeyError: .*\"tau\".*\(model.py, line 7\)"):
        run_job(script(RAMP, "cells.run_regularly('v *= tau')\nrun(1 * ms)"))


@pytest.mark.slow
def test_a_run_that_stops_early_counts_as_far_as_it_came(script):
    early = "op = NetworkOperation(lambda: spikes.num_spikes and stop())\nrun(1 * second)"
    assert run_job(script(RAMP, early)).simulated_s == pytest.approx(0.0035)


def test_plastic_weights_are_kept_but_not_their_traces(script):
    plastic = """
        model = "w : 1\\ndx/dt = -x / ms : 1 (event-driven)"
        plastic = Synapses(cells, cells, model, on_pre="x += 1; w += 0.5", name="plastic")
        plastic.connect()
        run(7 * ms)
    """
    found = run_job(replace(script(RAMP, plastic), runs=1)).fields
    weights = {name: x.tolist() for name, x in found.items() if name.startswith("weights")}
    assert weights == {"weights.plastic.w": [1]}


@pytest.mark.slow
def test_a_script_that_never_runs_is_refused(script):
    with pytest.raises(InputError, match="it never calls `run`"):
        run_job(script(RAMP))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "noise"),
    [
        ("cells.v = np.random.rand()\nS = Synapses(cells, cells)\nS.connect('i == j')", "none"),
        ("cells.v = 'rand()'", "set_up"),
        ("S = Synapses(cells, cells)\nS.connect(p=0.5)", "set_up"),
        ("S = Synapses(cells, cells)\nS.connect(j='k for k in sample(1, size=1)')", "set_up"),
        ("P = PoissonInput(cells, 'v', 10, 5 * Hz, 0.1)", "steps"),
        ("P = PoissonGroup(1, 5 * Hz)", "steps"),
        ("G = NeuronGroup(1, 'dx/dt = xi / sqrt(ms) : 1', method='euler')", "steps"),
    ],
)
def test_only_brians_own_draws_count_as_noise(script, lines, noise):
    assert run_job(script(RAMP, lines, "\nrun(1 * ms)")).noise == noise


@pytest.mark.slow
def test_replicates_differ_although_the_script_sets_its_seed(script):
    job = replace(script(RAMP, "seed(4)\ncells.v = 'rand()'\nrun(0.1 * ms)"), runs=1)
    own, other = (run_job(replace(job, seed=x)).fields["state.neurongroup.v"] for x in (0, 1))
    assert own == pytest.approx(np.random.RandomState(4).rand() + 0.03) and other != own


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("store()", "store/restore"),
        ("op = NetworkOperation(lambda: None)", "`network_operation`"),
        ("run(1 * ms)\nprint(spikes.i[:])", r"Cannot retrieve the values.*line 7"),
    ],
)
def test_a_standalone_device_says_why_it_cannot_run_a_script(script, tmp_path, lines, reason):
    job = replace(script(RAMP, lines, "\nrun(1 * ms)"), runs=2, built=tmp_path / "built")
    with pytest.raises(UnsupportedError, match=reason):
        run_job(replace(job, target="brian2", options={"cpus": 1, "openmp": False}))


def test_every_file_of_the_engine_s_kernels_counts_as_measured_code(monkeypatch):
    wanted = {
        x for name in ("kernel.cu", "kernel.cpp") for x in runtime.Source(KERNEL / name).files()
    }
    read = set()
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.add(path.resolve()))
    _fused(job=None)
    assert len(wanted) > 10 and wanted <= read
