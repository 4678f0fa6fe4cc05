import math
import platform

import numpy as np
import pytest
from scipy import stats

from spikefuse import engine, runtime
from spikefuse.errors import InputError


def leaky(drive, size=33):
    return engine.Population(
        size,
        state={"v": 0},
        parameters={"drive": drive, "tau": 10},
        update="if (!refractory) v = drive + (v - drive) * exp(-dt / tau);",
        threshold="v > 1",
        reset="v = 0",
        refractory_ms=2,
        name="cells",
    )


def test_trials_of_other_parameters_fire_when_the_formula_says(kernel_device):
    drives = np.array([0.9, 1.1, 1.5, 2, 3, 5, 9])
    cells = leaky(engine.PerTrial(drives))
    spikes, rate = engine.SpikeRecorder(cells), engine.RateRecorder(cells)
    trace = engine.StateRecorder(cells, ["v"], indices=[32, 0], every_ms=0.3)
    simulation = engine.Simulation(
        [cells, spikes, rate, trace], trials=7, device=kernel_device, threads=2
    )
    first, second = simulation.run(0.0301), simulation.run(0.0199)
    for trial, drive in enumerate(drives):
        rise = math.ceil(100 * math.log(drive / (drive - 1))) if drive > 1 else 999
        expected = np.arange(rise - 1, 500, rise + 19)
        found = [
            x[spikes].step[(x[spikes].trial == trial) & (x[spikes].neuron == 32)]
            for x in (first, second)
        ]
        assert np.concatenate(found).tolist() == expected.tolist()
        rates = np.concatenate([x[rate].rate_hz[trial] for x in (first, second)])
        np.testing.assert_allclose(rates, 10_000 * np.isin(np.arange(500), expected))
    times = np.concatenate([x[trace].t_ms for x in (first, second)])
    np.testing.assert_allclose(times, 0.3 * np.arange(167))
    v = np.concatenate([x[trace]["v"][0, :, 0] for x in (first, second)])
    np.testing.assert_allclose(v, 0.9 * -np.expm1(-times / 10), rtol=1e-4)


def test_values_are_set_between_runs_and_are_no_part_of_the_code(kernel_device):
    cells = leaky(0.5)
    simulation = engine.Simulation([cells], device=kernel_device)
    assert (
        simulation.code
        == engine.Simulation([leaky(7, size=50)], device=kernel_device, dt_ms=0.5).code
    )
    simulation.set(cells, "v", np.arange(33) / 40)
    simulation.set(cells, "drive", 0)
    simulation.run(0.01)
    np.testing.assert_allclose(
        simulation.get(cells, "v")[0], np.arange(33) / 40 / math.e, rtol=1e-4
    )


def noisy(size):
    draws = "u = uniform(); z = normal(); few = poisson(2.5); many = poisson(90);"
    return engine.Population(size, state=dict.fromkeys(["u", "z", "few", "many"], 0), update=draws)


@pytest.mark.parametrize("rate_hz", [-1, 10_001, engine.PerTrial([20_000])])
def test_a_rate_that_a_poisson_population_cannot_fire_at_is_refused(rate_hz):
    message = "`rate_hz` of `poisson` is from 0 to 10000"
    with pytest.raises(InputError, match=message):
        engine.Simulation([engine.poisson(2, rate_hz)], device="cpu")
    inputs = engine.poisson(2, engine.PerTrial([10_000]))
    simulation = engine.Simulation([inputs], device="cpu")
    with pytest.raises(InputError, match=message):
        simulation.set(inputs, "rate_hz", rate_hz)
    assert (simulation.get(inputs, "rate_hz") == 10_000).all()


def test_poisson_counts_keep_their_tails_at_any_mean_on_either_path():
    means, size, steps = np.array([0, 1e-3, 0.5, 3.99, 4.01, 29]), 10_000, 100
    given = np.repeat(means, size)
    cells = engine.Population(
        len(given),
        state={"sum": 0, "far": 0},
        parameters={"mean": given, "limit": stats.poisson.isf(1e-3, given)},
        update="const int n = poisson(mean); sum += n; far += n > limit;",
        threshold="false",
        inputs=["none"],
        receive="sum += none;",
    )
    found = []
    for more in ([], [engine.StateRecorder(cells, "sum", indices=[0])]):
        simulation = engine.Simulation([cells, *more], device="cpu")
        simulation.run(steps / 10_000)
        found.append([simulation.get(cells, x).reshape(-1, size).sum(1) for x in cells.state])
    np.testing.assert_array_equal(*found)
    shares = means, stats.poisson.sf(stats.poisson.isf(1e-3, means), means)
    expected = size * steps * np.array(shares)
    assert (abs(found[0] - expected) <= 4 * np.sqrt(expected)).all()


def test_draws_have_their_distributions_and_follow_from_the_seed_alone(kernel_device):
    def draws(steps=(3,), **options):
        simulation = engine.Simulation([cells], trials=2, precision="float64", **options)
        for count in steps:
            simulation.run(count / 10_000)
        return np.stack([simulation.get(cells, name) for name in cells.state])

    cells = noisy(10_000)
    u, z, few, many = found = draws(seed=5, device=kernel_device, workers=1)
    assert (
        min(stats.kstest(u.ravel(), "uniform").pvalue, stats.kstest(z.ravel(), "norm").pvalue)
        > 0.001
    )
    for counts, mean in ((few, 2.5), (many, 90)):
        points = np.arange(200)
        gap = np.abs(
            (counts.ravel() <= points[:, None]).mean(1) - stats.poisson.cdf(points, mean)
        ).max()
        assert gap < 1.95 / math.sqrt(counts.size)
    assert np.abs(np.corrcoef([*u, *z, u[0, ::-1]]) - np.eye(5)).max() < 0.04
    np.testing.assert_array_equal(draws((1, 2), seed=5, device="cpu", workers=2), found)
    assert not (draws(seed=6, device=kernel_device)[0] == u).any()


def test_timed_parameters_and_periodic_trains_arrive_on_their_steps(kernel_device):
    train = engine.SpikeTrain(40, [39, 0, 39], [0.3, 0.3, 0], period_ms=0.7)
    inputs = {"all": engine.Timed([1, 2, 3], 0.3), "own": engine.Timed([[1, 2], [3, 4]], 0.5)}
    cells = engine.Population(2, state={"x": 0}, parameters=inputs, update="x = 10 * all + own")
    spikes, trace = engine.SpikeRecorder(train), engine.StateRecorder(cells, "x")
    simulation = engine.Simulation([train, cells, spikes, trace], device=kernel_device, workers=3)
    first, second = simulation.run(0.001), simulation.run(0.0008)
    assert first[trace]["x"][0, :, 1].tolist() == [0, 12, 12, 12, 22, 22, 24, 34, 34, 34]
    assert second[spikes].step.tolist() == [10, 10, 14, 17, 17]
    assert second[spikes].neuron.tolist() == [0, 39, 39, 0, 39]
    simulation.set(cells, "all", engine.Timed([0, 0, 7], 0.3))
    assert simulation.run(0.0002)[trace]["x"][0, 1].tolist() == [73, 74]


def test_dividing_an_integer_by_zero_ends_the_run_and_not_python():
    if platform.machine() != "x86_64":
        pytest.skip("only an x86 traps")
    given = {"state": {"v": 0, "n": [900, 70]}, "integers": ["n"], "update": "v = 10 / --n;"}
    cells = engine.Population(2, **given)
    with pytest.raises(ZeroDivisionError, match="an integer by zero"):
        engine.Simulation([cells], device="cpu", workers=2).run(0.05)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_cpu_s_own_exponentials_are_within_two_roundings(precision):
    rng, most = np.random.default_rng(0), np.log(np.finfo(precision).max) - 2
    x = np.concatenate(
        [rng.uniform(-most, most, 5000), rng.normal(size=5000), [0, 1e-30, -1e4, 1e4]]
    ).astype(precision)
    cells = engine.Population(
        len(x), state={"a": 0, "b": 0}, parameters={"x": x}, update="a = exp(x); b = expm1(x);"
    )
    simulation = engine.Simulation([cells], precision=precision, device="cpu")
    simulation.run(0.0001)
    with np.errstate(over="ignore"):
        for name, function in (("a", np.exp), ("b", np.expm1)):
            exact = function(x.astype(np.longdouble)).astype(precision)
            np.testing.assert_array_max_ulp(simulation.get(cells, name)[0], exact, 2)


CELLS = leaky(1.0, size=3)
SILENT = engine.Population(3, state={"v": 0}, name="silent")


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "`parts` is a list"),
        ([leaky([1, 2])], r"`drive` of `cells` needs one value or 33, not \[2\]"),
        ([leaky(float("nan"))], "must be finite numbers"),
        ([leaky(1e300)], "does not fit into float32"),
        ([leaky(engine.PerTrial([1, 2]))], r"needs \[1\] or \[1, 33\]"),
        ([engine.Population(1, state={"t": 0})], "'t' cannot name a variable"),
        ([engine.Population(1, state={"a; b": 0})], "cannot name a variable"),
        ([engine.Population(1, parameters={"a": 0}, update="a += 1")], "changes the parameter `a`"),
        ([engine.Population(1, state={"n": 0.5}, integers=["n"])], "is not made of whole numbers"),
        ([engine.Population(1, state={"v": 0}, threshold="v = 1")], "may not assign"),
        ([engine.Population(1, state={"v": 0}, threshold="0.5 < v <= 2")], "joined by &&"),
        *(
            ([engine.Population(1, state={"v": 0}, update=f"v += {x} (0);")], f"calls `{x}`")
            for x in ("rand", "randn", "random", "drand48", "srand", "time", "clock")
        ),
        ([engine.SpikeRecorder(CELLS)], "needs a `cells` that is not among"),
        ([SILENT, engine.SpikeRecorder(SILENT)], "`silent`, which has no `threshold`"),
        ([CELLS, engine.StateRecorder(CELLS, ["u"])], r"can record drive, tau, v, not \['u'\]"),
        ([CELLS, engine.Synapses(CELLS, CELLS, [0, 3], [0, 1])], "must lie from 0 to 2"),
        ([CELLS, engine.Synapses(CELLS, CELLS, [0.5], [0])], "a list of whole numbers"),
        ([CELLS, engine.Synapses(CELLS, CELLS, [0], [0, 1])], "1 sources but 2 targets"),
        ([CELLS, engine.Synapses(CELLS, CELLS, [0], [0], delay_ms=-1)], "`delay_ms` of"),
        ([engine.SpikeTrain(1, [0, 0], [0.1, 0.15])], "fires twice within one step"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(parts, message):
    with pytest.raises(InputError, match=message):
        engine.Simulation(parts, device="cpu")


def test_an_error_in_the_code_names_its_snippet():
    cells = engine.Population(1, state={"v": 0}, update="v += 1;\nv += typo;", name="my cells")
    with pytest.raises(runtime.CompileError, match=r"(?s)update of my cells\D2.*typo"):
        engine.Simulation([cells], device="cpu")


def test_what_does_not_fit_is_refused_with_its_size_and_changes_nothing(kernel_device):
    cells = leaky(0.5, size=10_000)
    simulation = engine.Simulation(
        [cells, trace := engine.StateRecorder(cells, "v")], device=kernel_device
    )
    with pytest.raises(InputError, match=r"the record `cells` needs 37,252\.9 GiB"):
        simulation.run(100_000)
    assert simulation.run(0.0002)[trace]["v"].shape == (1, 2, 10_000)
    slow = engine.Synapses(cells, cells, [0], [0], delay_ms=100_000, on_pre="v_post += 1")
    with pytest.raises(InputError, match=r"this model needs [\d,.]+ GiB"):
        engine.Simulation([cells, slow], trials=1000, device=kernel_device)


@pytest.mark.parametrize("capability", [80, 120])
def test_a_generated_kernel_compiles_for_other_cards(capability, monkeypatch):
    from tests.support import emulator

    pytest.importorskip("cupy")
    runtime.compiler_version("cuda")
    synapses = engine.Synapses(CELLS, CELLS, [0], [1], on_pre="v_post += normal()")
    with monkeypatch.context() as patch:
        emulator.install(patch)
        source = engine.Simulation([CELLS, synapses], device="cuda")._execution.source
    assert runtime.build_cuda(source, capability).path.stat().st_size > 10_000
