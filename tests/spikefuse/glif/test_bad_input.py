from dataclasses import replace

import numpy as np
import pytest
import torch
from tests.support.glif import random_inputs, random_network

from spikefuse.errors import InputError
from spikefuse.glif import Cells, Model, Network, Options, Population, Synapses, Trainer
from spikefuse.runtime import UnsupportedDtypeError

NETWORK = random_network()
INPUTS = random_inputs(NETWORK, 6, 2)


def wired(*edges, **named):
    return Network(Cells(3), Synapses(*edges, **named), basis=[[1, 0]], tau_ms=[1, 2])


def with_input(name):
    return Model(replace(NETWORK, inputs={name: Population(1, Synapses())}))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Cells(0), "`count` is a whole number"),
        (lambda: Cells(3, rest_mv=[-70, -70]), "`rest_mv` has shape [2]"),
        (lambda: Cells(3, rest_mv=[-70, -40, -70]), "for cell 1 it does not"),
        (lambda: Cells(2, conductance_ns=[8, 0]), "`conductance_ns[1]` is 0.0"),
        (lambda: Cells(2, refractory_ms="2"), "`refractory_ms` must be an array of real numbers"),
        (lambda: wired([0, 3], [0, 0], 1), "`recurrent.sources[1]` is 3, outside 0 to 2"),
        (lambda: wired([0], [0.5], 1), "`recurrent.targets[0]` is 0.5"),
        (lambda: wired([0], [0, 1], 1), "1 sources but 2 targets"),
        (lambda: wired([0], [0], np.nan), "`recurrent.weights_pa` is nan"),
        (lambda: wired([0], [0]), "`recurrent.weights_pa` has shape [0]"),
        (lambda: wired([0], [0], 1, types=1), "`recurrent.types[0]` is 1"),
        (lambda: wired([0], [0], 1, delays_ms=-1), "finite and zero or more"),
        (lambda: replace(NETWORK, basis=[1, 2]), "`basis` is a table"),
        (lambda: replace(NETWORK, tau_ms=[1, 2]), "`tau_ms` has shape [2]"),
        (lambda: replace(NETWORK, dt_ms=0), "`dt_ms`"),
        (lambda: replace(NETWORK, inputs={"a": Synapses()}), "inputs['a']` must be an instance"),
        (lambda: Options(recurrent_dampening_factor=2), "between 0 and 1"),
        (lambda: Options(hard_reset="no"), "`hard_reset`"),
        (lambda: Options(voltage_penalty="l2"), "`range` or `threshold`"),
        (lambda: Model(replace(NETWORK, dt_ms=1e-8)), "set `max_delay_ms` or raise `dt_ms`"),
        (lambda: with_input("a.b"), "cannot name a parameter 'a.b'"),
        (lambda: with_input("keys"), "cannot name a parameter 'keys'"),
        (
            lambda: Trainer(m := Model(NETWORK), torch.optim.SGD(m.parameters()), "float16"),
            "`dtype`",
        ),
    ],
)
def test_a_wrong_description_names_its_cause(make, message):
    with pytest.raises(InputError) as caught:
        make()
    assert message in str(caught.value)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": {"fixed": INPUTS["fixed"]}}, "the network has ['fixed', 'trained']"),
        ({"inputs": INPUTS["fixed"]}, "`inputs` must be an instance"),
        ({"inputs": INPUTS | {"fixed": INPUTS["fixed"][0]}}, "shape [any, any, 11] (steps, batch"),
        ({"inputs": INPUTS | {"trained": INPUTS["trained"][1:]}}, "shape [6, 2, 5]"),
        ({"inputs": INPUTS | {"fixed": INPUTS["fixed"].numpy()}}, "not of numpy.ndarray"),
        ({"inputs": INPUTS | {"fixed": INPUTS["fixed"].to("meta")}}, "is on meta"),
        ({"inputs": random_inputs(NETWORK, 0, 2)}, "`steps` is a whole number from 1"),
        ({"inputs": random_inputs(NETWORK, 2, 0)}, "batch` is a whole number from 1 to 65,535"),
        ({"steps": 7}, "shape [7, any, 11]"),
        ({"forced": torch.zeros(6, 2, 36)}, "`forced` must have shape [6, 2, 37]"),
        ({"record": ["voltage"]}, "`spikes` or `voltages`"),
        ({"state": Model(random_network(longest_ms=2))(INPUTS).state}, "`state.spikes` must have"),
    ],
)
def test_a_wrong_call_names_its_cause(fused, change, message):
    with pytest.raises(InputError) as caught:
        Model(NETWORK, fused=fused)(**{"inputs": INPUTS} | change)
    assert message in str(caught.value)


def test_a_network_keeps_its_own_copy():
    sources = np.array([0, 1], np.int32)
    network = wired(sources, [1, 2], 5.0)
    sources[0] = 99
    assert network.recurrent.sources[0] == 0 and not network.recurrent.sources.flags.writeable


def test_a_network_without_inputs_takes_its_steps():
    model = Model(wired([0], [1], 5.0), fused=True)
    assert model(steps=4).spikes.shape == (4, 1, 3)
    with pytest.raises(InputError, match="`steps`"):
        model()


def test_replaced_weights_are_checked():
    model = Model(NETWORK, fused=True)
    model.input_weights["fixed"] = torch.nn.Parameter(torch.zeros(3))
    with pytest.raises(InputError, match=r"the fixed weights must be \[74\]"):
        model(INPUTS)


def test_masters_that_the_kernels_cannot_take():
    with pytest.raises(InputError, match="under autocast"):
        Model(NETWORK).half()(INPUTS)
    with pytest.raises(UnsupportedDtypeError, match=r"master dtype torch\.float64"):
        Model(NETWORK, fused=True).double()(INPUTS)
    assert Model(NETWORK, fused="auto").double()(INPUTS).spikes.dtype == torch.float64
