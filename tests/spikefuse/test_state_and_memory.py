"""What every simulator does about writes to its state, and about memory that others hold."""

import numpy as np
import pytest
import torch
from tests.support import emulator
from tests.support.emulator.arrays import MEMORY

from spikefuse import brunel, connectome, runtime, sat, stdp
from spikefuse.errors import InputError
from spikefuse.io import Network
from spikefuse.stepping.memory import require_memory

PAIR = Network(2, np.array([0]), np.array([1]), np.array([5]))
STATES = {
    "v g": lambda **way: connectome.Simulation(PAIR, connectome.Experiment(), **way),
    "v": lambda **way: brunel.Simulation(brunel.Network.random(8), **way),
    "v g weights": lambda **way: stdp.Simulation(stdp.Network.random(1000), **way),
}


@pytest.mark.parametrize("names", STATES)
def test_a_write_to_a_simulations_state_raises(way, names):
    simulation = STATES[names](**way)
    for name in names.split():
        with pytest.raises(ValueError, match="read-only"):
            getattr(simulation, name)[...] = 0
        with pytest.raises(AttributeError):
            setattr(simulation, name, 0)


@pytest.mark.parametrize("name", ["assignments", "best_assignments", "flips", "fewest_false"])
def test_a_write_to_the_walkers_state_raises(name):
    walkers = sat.Walkers(sat.Formula([[1, -2]]), 2)
    with pytest.raises(RuntimeError, match="Inplace update"):
        getattr(walkers, name)[...] = 0


def test_only_free_memory_counts(monkeypatch):
    emulator.install(monkeypatch)
    monkeypatch.setattr(MEMORY, "mem_info", (200 << 20, 1 << 30))
    require_memory("it", 100 << 20, runtime.find_gpu(0))
    with pytest.raises(InputError, match=r"it needs 0\.5 GiB; this GPU has 0\.2 free"):
        require_memory("it", 500 << 20, runtime.find_gpu(0))


@pytest.mark.gpu
@pytest.mark.pooled
def test_memory_that_is_held_counts_and_memory_that_is_only_cached_does_not():
    torch.cuda.empty_cache()
    held = torch.empty(torch.cuda.mem_get_info()[0] - (1 << 30), dtype=torch.uint8, device="cuda")
    wide = Network(10**6, PAIR.sources, PAIR.targets, PAIR.weights)

    def run():
        return connectome.Simulation(wide, connectome.Experiment(), trials=400).run(1e-4)

    with pytest.raises(InputError, match="this GPU has"):
        run()
    del held
    assert len(run()) == 0
