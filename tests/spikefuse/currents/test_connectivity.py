import copy
import pickle
import weakref

import numpy as np
import pytest
import torch
from tests.support.currents import assert_agree, random_problem

from spikefuse.currents import Connectivity, Shadow, recurrent_currents
from spikefuse.currents.connectivity import choose_index_dtype
from spikefuse.errors import InputError

GOOD = {
    "targets": [0, 1],
    "columns": [2, 0],
    "types": [0, 0],
    "neuron_count": 2,
    "column_count": 3,
    "type_count": 1,
}


@pytest.mark.parametrize("name", ["targets", "columns", "types"])
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([0, -1], r"\[1\]` is -1, outside"),
        ([0, 3], r"\[1\]` is 3, outside"),
        ([0, 0.5], "not a whole number"),
        ([np.nan, 0], "not a whole number"),
        ([np.inf, 0], "not a whole number"),
        (np.array([0, 2**64 - 1], np.uint64), "18446744073709551615, outside"),
        (np.array([0, 2**32], np.int64), "4294967296, outside"),
        ([0, 2**70], "fit int64"),
        ([True, False], "whole numbers"),
        ([[0, 0]], "one-dimensional"),
        ([0], "one length"),
    ],
)
def test_bad_indices_are_refused_on_the_host(name, values, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        Connectivity(**{**GOOD, name: values})


@pytest.mark.parametrize("name", ["neuron_count", "column_count", "type_count"])
@pytest.mark.parametrize("value", [0, -1, 2**64 - 1, 2.5, True])
def test_bad_counts_are_refused(name, value):
    with pytest.raises(InputError, match=name):
        Connectivity(**{**GOOD, name: value})


def test_whole_floats_are_indices():
    csr = Connectivity(**{**GOOD, "columns": np.array([2.0, 0.0])}).csr
    assert csr.offsets.tolist() == [0, 1, 1, 2]


def test_metadata_is_narrow_exactly_while_it_fits():
    assert choose_index_dtype(2**32 - 1, 2**32, 2**32, 1) == torch.uint32
    for sizes in [(2**32, 1, 1, 1), (1, 2**32 + 1, 1, 1), (1, 1, 2**32 + 1, 1), (1, 2**26, 1, 65)]:
        assert choose_index_dtype(*sizes) == torch.int64
        with pytest.raises(InputError, match="too narrow"):
            choose_index_dtype(*sizes, torch.uint32)
    with pytest.raises(InputError, match="63 bits"):
        choose_index_dtype(1, 2**62, 1, 4)


@pytest.mark.parametrize("neurons", [65_537, 2**31 + 5, 2**62])
def test_sorting_does_not_wrap(neurons, device):
    last = neurons - 1
    csr = Connectivity(
        np.array([last, 0, last, 1], np.uint64),
        np.array([65_536, 65_536, 0, 0], np.uint32),
        [0] * 4,
        neuron_count=neurons,
        column_count=65_537,
        type_count=1,
        device=device,
    ).csr
    assert csr.edge_ids.tolist() == [3, 2, 1, 0]
    assert csr.unpack(csr.words)[0].tolist() == [1, last, 0, last]


@pytest.mark.parametrize("fused", [False, True])
def test_close_frees_the_arrays_and_later_use_is_an_error(device, fused):
    problem = random_problem()
    spikes, weights, basis = problem.operands(device)
    with problem.connectivity(device) as connectivity:
        shadow = Shadow(weights, connectivity)
        currents = recurrent_currents(spikes, shadow, basis, connectivity, fused=fused)
        words = weakref.ref(connectivity.csr.words)
    assert words() is None
    with pytest.raises(RuntimeError, match="closed"):
        currents.sum().backward()
    with pytest.raises(RuntimeError, match="closed"):
        recurrent_currents(spikes, shadow, basis, connectivity, fused=fused)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_outlives_its_original(device, clone):
    problem = random_problem()
    operands, original = problem.operands(device), problem.connectivity(device)
    recurrent_currents(*operands, original, fused=True).sum().backward()
    duplicate = clone(original)
    original.close()
    assert_agree([recurrent_currents(*operands, duplicate, fused=True)], problem.answers()[:1])
