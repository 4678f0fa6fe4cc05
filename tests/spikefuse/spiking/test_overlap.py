"""An input that shares memory with what the call updates is read as it was before the call."""

import pytest
import torch
from tests.support.catalogue import assert_same, drawn

from spikefuse import spiking

N = 1028


def counts(like):
    return torch.zeros_like(like, dtype=torch.int32)


def recurrent(state, given, fused):
    weights = drawn(64, 64).to(state.device)
    spiking.lif_step_weighted(state[:64], counts(state[:64]), weights, given[:64], fused=fused)


def plastic(state, given, fused):
    traces = spiking.Traces(given[:32], given[992:1024])
    spiking.stdp_step(state[:1024].view(32, 32), given[32:64], given[64:96], traces, fused=fused)


CALLS = {
    "weighted": recurrent,
    "stdp": plastic,
    "bias": lambda x, y, fused: spiking.bias_logits(x[4:], y[:N], 1, fused=fused),
    "rate": lambda x, y, fused: spiking.spike_rate(x[4:], y[:N], fused=fused),
    "current": lambda x, y, fused: spiking.lif_step(x[4:], counts(x[4:]), y[:N], fused=fused),
    "constant": lambda x, y, fused: spiking.lif_step(
        x[4:], counts(x[4:]), x.new_zeros(N), neuron=spiking.Lif(decay=y[:N]), fused=fused
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_overlapping_input_acts_as_its_copy(placed, name):
    found, expected = (drawn(N + 4, uniform=True).to(placed.device) for _ in range(2))
    CALLS[name](found, found, placed.fused)
    CALLS[name](expected, expected.clone(), placed.fused)
    assert_same(found, expected)


def test_the_cpu_kernel_of_stdp_reads_an_overlapping_input_as_its_copy():
    found, expected = (drawn(N + 4, uniform=True) for _ in range(2))
    plastic(found, found, True)
    plastic(expected, expected.clone(), False)
    assert_same(found, expected)


def test_a_threshold_that_changes_before_the_backward_pass_is_an_error(placed):
    currents, threshold = (torch.ones(x, device=placed.device) for x in ((3, 8), 8))
    neuron = spiking.Lif(threshold=threshold)
    spikes, _ = spiking.lif_run(currents.requires_grad_(), neuron=neuron, fused=placed.fused)
    threshold += 0.5
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        spikes.sum().backward()
