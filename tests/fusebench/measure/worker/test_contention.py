"""Made-up waits for a CPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fusebench.api.stored import Stored, save_arrays
from fusebench.measure.worker import contention, unseen
from fusebench.measure.worker.buffers import placer
from fusebench.measure.worker.inputs import Inputs

SLICE_SECONDS = 0.05


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, queued=0.0)
    times = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: 0)
    for module in (contention, unseen):
        monkeypatch.setattr(module, "time", times)
        monkeypatch.setattr(module, "queued_seconds", lambda *threads: clock.queued)
    return clock


@pytest.mark.parametrize(
    ("now", "queued", "is_within"), [(1, 0, True), (3, 0, False), (9, 8, True), (11, 10, False)]
)
def test_a_budget_leaves_out_waits_up_to_a_limit(clock, now, queued, is_within):
    budget = contention.Budget()
    clock.now, clock.queued = now, queued
    assert budget.is_within(2) == is_within


@pytest.mark.parametrize("caches", [True, False])
def test_time_slices_neither_hide_a_cache_nor_pass_for_one(tmp_path, clock, caches):
    for name, x in (("first", np.arange(50.0)), ("second", np.arange(50.0) / 2)):
        save_arrays(tmp_path / name, {"x": x})
    inputs, seen = Inputs(Stored(tmp_path / "first"), placer("torch", "cpu")), set()
    x, threads = inputs["x"], torch.get_num_threads()

    def block(call, count):
        is_new = str(x.tolist()) not in seen
        seen.add(str(x.tolist()))
        work = 2e-3 if caches and is_new else 1e-3
        wait = SLICE_SECONDS * (1 if caches or not is_new else 2)
        clock.now, clock.queued = clock.now + work + wait, clock.queued + wait
        return SimpleNamespace(wall_seconds=work + wait)

    timer, second = SimpleNamespace(block=block, driver=None), Stored(tmp_path / "second")
    load = inputs.loader(inputs.fixture)
    series = unseen.time_unseen(None, inputs, second, [], load, timer, SLICE_SECONDS)
    assert [unseen.is_cached(trials) for trials in series] == [caches, caches]
    assert torch.get_num_threads() == threads


def share_called_cached(folder, clock, noise_seconds, new_seconds, runs):
    """On a GPU, where nothing tells how long a call waited. A repeated call takes 0.3 ms."""
    for name, x in (("first", np.arange(50.0)), ("second", np.arange(50.0) / 2)):
        save_arrays(folder / name, {"x": x})
    inputs, random = (
        Inputs(Stored(folder / "first"), placer("numpy", "cpu")),
        np.random.default_rng(0),
    )
    x, seen = inputs["x"], set()

    def block(call, count):
        seconds = 3e-4 if x.tobytes() in seen else new_seconds
        seen.add(x.tobytes())
        seconds += random.exponential(noise_seconds)
        clock.now += seconds + 0.02  # the host is slow too, which ends the patience
        return SimpleNamespace(wall_seconds=seconds)

    timer, load = SimpleNamespace(block=block, driver=True), inputs.loader(inputs.fixture)
    given = inputs, Stored(folder / "second"), [], load, timer, 3e-4 + noise_seconds
    return np.mean(
        [any(map(unseen.is_cached, unseen.time_unseen(None, *given))) for _ in range(runs)]
    )


@pytest.fixture
def quick(monkeypatch):
    """Without the sorting that makes a branch predictor forget."""
    monkeypatch.setattr(unseen, "_FORGETTING_VALUES", 1)


def test_waits_for_a_shared_gpu_do_not_pass_for_a_cache(tmp_path, clock, quick):
    assert share_called_cached(tmp_path, clock, 3e-3, 3e-4, runs=400) <= 0.005


@pytest.mark.parametrize(("noise_seconds", "new_seconds"), [(1e-5, 5e-4), (3e-3, 0.03)])
def test_a_cache_that_saves_more_than_those_waits_is_caught(
    tmp_path, clock, quick, noise_seconds, new_seconds
):
    assert share_called_cached(tmp_path, clock, noise_seconds, new_seconds, runs=20) == 1
