"""The kernels against the plain model in float64."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.glif import assert_agree, busy_state, outcome, random_inputs, random_network

from spikefuse.currents import connectivity
from spikefuse.glif import Model, Options, Population, Synapses, spike_gradient

# Twice the rounding error of the 16-bit types.
TOLERANCES = {torch.float32: 3e-6, torch.float16: 2**-9, torch.bfloat16: 2**-6}
UNUSUAL = Options(
    hard_reset=True,
    pseudo_gauss=True,
    lr_scale=3,
    voltage_penalty="threshold",
    recurrent_dampening_factor=0.7,
    voltage_gradient_dampening=0.1,
    max_delay_ms=None,
)


def check(device, network, options=None, steps=12, batch=3, dtype=torch.float32, fused=True):
    inputs, state = random_inputs(network, steps, batch), busy_state(network, options, batch)
    inputs["fixed"] = inputs["fixed"].float().requires_grad_()  # as behind an encoder
    expected = outcome(Model(network, options).double(), inputs, state)
    model = Model(network, options, fused=fused).to(device)
    found = outcome(model, inputs, state, expected["spikes"], dtype)
    assert_agree(found, expected, TOLERANCES[dtype])
    return expected


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("options", [Options(), UNUSUAL], ids=["default", "unusual"])
def test_every_output_and_gradient_under_forced_spikes(torch_kernels, options, dtype):
    expected = check(torch_kernels, random_network(longest_ms=9), options, 30, dtype=dtype)
    assert all(values.any() for values in expected.values())


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("receptors", "batch"), [(4, 3), (3, 9)])
def test_nests_cells_with_delayed_inputs(torch_kernels, dtype, receptors, batch):
    network = random_network(receptors=receptors, model="nest")
    expected = check(torch_kernels, network, steps=20, batch=batch, dtype=dtype)
    assert all(values.any() for values in expected.values())


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("model", ["dpointnet", "nest"])
def test_an_encoder_gets_the_gradient_of_its_counts(torch_kernels, model, recompute, fused):
    network = random_network(model=model, degree=0)
    options = Options(dampening_factor=0, voltage_gradient_dampening=0)  # the true derivative
    inputs = {name: x.double() - 0.25 for name, x in random_inputs(network, 70, 2).items()}
    forced = torch.zeros(70, 2, 37, dtype=torch.bool)
    direction = torch.tensor(np.random.default_rng(0).normal(size=inputs["fixed"].shape))

    def loss(model, counts):
        given = {name: x.to(counts.device) for name, x in (inputs | {"fixed": counts}).items()}
        return model(given, forced=forced.to(counts.device)).voltage_penalty.sum()

    exact = Model(network, options).double()
    ahead, behind = (loss(exact, inputs["fixed"] + x * direction).item() for x in (1e-6, -1e-6))
    counts = inputs["fixed"].float().to(torch_kernels).requires_grad_()
    frozen = Model(network, options, fused=fused, recompute=recompute).requires_grad_(False)
    loss(frozen.to(torch_kernels), counts).backward()
    slope = (counts.grad.cpu() * direction).sum().item()
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-4) and slope


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_plain_model_in_each_precision(device, dtype):
    check(device, random_network(), dtype=dtype, fused=False)


@pytest.mark.parametrize(
    ("neurons", "batch", "steps", "receptors"),
    [(1, 1, 9, 4), (31, 2, 1, 4), (32, 8, 4, 4), (33, 9, 5, 3), (257, 17, 6, 4), (2100, 1, 7, 4)],
)
def test_sizes_at_the_edges_of_words_blocks_and_groups(
    torch_kernels, neurons, batch, steps, receptors
):
    check(torch_kernels, random_network(neurons, receptors), steps=steps, batch=batch)


@settings(max_examples=15)
@given(
    st.integers(1, 70), st.integers(1, 5), st.integers(1, 12), st.floats(0, 11), st.integers(0, 99)
)
def test_any_small_network(neurons, batch, steps, longest_ms, seed):
    network = random_network(neurons, seed=seed, longest_ms=longest_ms)
    check("cpu", network, UNUSUAL, steps, batch)


def test_pathways_without_edges(torch_kernels):
    network = random_network()
    inputs = {**network.inputs, "unwired": Population(3, Synapses(), trainable=True)}
    expected = check(torch_kernels, replace(network, recurrent=Synapses(), inputs=inputs))
    assert expected["gradient of recurrent_weights"].shape == (0,)


@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("model", ["dpointnet", "nest"])
def test_sequences_about_as_short_as_one_pass_with_the_least_delay(torch_kernels, model, steps):
    check(torch_kernels, random_network(longest_ms=1, model=model), steps=steps, batch=2)


def test_more_inputs_than_one_launch_takes_and_a_source_with_many_edges(torch_kernels):
    network, random = random_network(), np.random.default_rng(4)

    def one_source(edges):
        weights_pa = random.normal(20, 30, edges) * 37 / edges
        synapses = Synapses(np.zeros(edges, int), random.integers(37, size=edges), weights_pa)
        return Population(2, synapses, trainable=True)

    more = {f"of_{edges}": one_source(edges) for edges in (128, 129, 700)}
    expected = check(torch_kernels, replace(network, inputs={**network.inputs, **more}))
    assert all(values.any() for values in expected.values())


@pytest.mark.parametrize(
    ("dtype", "batch", "model"),
    [
        (torch.float32, 9, "dpointnet"),
        (torch.float16, 9, "dpointnet"),
        (torch.float16, 1, "dpointnet"),
        (torch.float16, 3, "nest"),
    ],
)
@pytest.mark.parametrize("in_l2", [False, True])
def test_a_network_of_many_tiles(torch_kernels, monkeypatch, in_l2, dtype, batch, model):
    built, build_tiles = [], spike_gradient.build_tiles

    def recording(*arguments):
        built.append(build_tiles(*arguments))
        return built[-1]

    monkeypatch.setattr(spike_gradient, "build_tiles", recording)
    monkeypatch.setattr(spike_gradient, "_SUM_BYTES_IN_L2", 1024)
    monkeypatch.setattr(spike_gradient, "_TILE_BYTES", 320 if in_l2 else 2048)
    monkeypatch.setattr(spike_gradient, "_TILE_BYTES_IN_L2", 4096)
    network = random_network(60, degree=100, longest_ms=2.4, model=model)
    recurrent = replace(network.recurrent, weights_pa=network.recurrent.weights_pa / 4)
    check(torch_kernels, replace(network, recurrent=recurrent), steps=7, batch=batch, dtype=dtype)
    # The C++ kernels have no tiles.
    assert all(x.in_l2 == in_l2 and len(x.tile_chunks) > 2 for x in built)


def test_wide_indices(torch_kernels, monkeypatch):
    monkeypatch.setattr(connectivity, "_UINT32_MAX", 200)  # the smallest pathway stays narrow
    check(torch_kernels, random_network())


def test_free_running_spikes_are_those_of_float64(torch_kernels):
    network = random_network()
    inputs = random_inputs(network, 60, 2)
    expected = Model(network).double()(inputs).spikes
    model = Model(network, fused=True).to(torch_kernels)
    with torch.no_grad():
        found = model({name: x.to(torch_kernels) for name, x in inputs.items()}).spikes
    assert expected.sum() > 100 and torch.equal(found.cpu().double(), expected)


@pytest.mark.parametrize("cuts", [[2, 17], [10, 11]])
@pytest.mark.parametrize("cells", ["dpointnet", "nest"])
def test_a_sequence_in_pieces_has_the_same_gradients(torch_kernels, cells, cuts):
    network = random_network(model=cells)
    model = Model(network, fused=True).to(torch_kernels)
    inputs = random_inputs(network, 20, 2, torch_kernels)

    def results(cuts):
        state, spikes = None, []
        for piece in zip(*(x.tensor_split(cuts) for x in inputs.values()), strict=True):
            activity = model(dict(zip(inputs, piece, strict=True)), state)
            state, spikes = activity.state, [*spikes, activity.spikes]
        weights = [model.recurrent_weights, model.input_weights["trained"]]
        gradients = torch.autograd.grad(spikes[-1][-3:].sum(), weights)
        return dict(enumerate([torch.cat(spikes), *state, *gradients]))

    assert_agree(results(cuts), results([]), 1e-5)


@pytest.mark.parametrize("field", ["spikes", "voltages", "rates_hz", "voltage_penalty"])
def test_a_loss_on_one_output_and_strided_inputs(torch_kernels, field):
    network = random_network()
    inputs = random_inputs(network, 2, 24, torch_kernels)
    inputs = {name: x.float().transpose(0, 1) for name, x in inputs.items()}

    def gradients(fused):
        model = Model(network, fused=fused).to(torch_kernels)
        getattr(model(inputs, record=["spikes", "voltages"]), field).sum().backward()
        assert model.input_weights["fixed"].grad is None and model.recurrent_weights.grad.any()
        return {name: x.grad for name, x in model.named_parameters() if x.requires_grad}

    assert_agree(gradients(True), gradients(False), 1e-5)


@pytest.mark.parametrize(("kind", "factor"), [(torch.uint8, 50), (torch.bool, 1)])
def test_counts_in_bytes_are_read_where_they_lie(torch_kernels, kind, factor):
    network = random_network()
    model, saved = Model(network, fused=True).to(torch_kernels), []
    inputs = {name: (factor * x).to(kind) for name, x in random_inputs(network, 9, 3).items()}
    state = busy_state(network, None, 3)
    expected = outcome(Model(network).double(), inputs, state)
    assert_agree(outcome(model, inputs, state, expected["spikes"]), expected, 3e-6)

    inputs = {name: x.to(torch_kernels) for name, x in inputs.items()}
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.data_ptr()), id):
        model(inputs)
    assert inputs["trained"].data_ptr() in saved


def test_the_tape_is_one_voltage_and_a_few_bits_for_each_cell_and_step(torch_kernels):
    network = random_network(320, degree=1)
    model, sizes = Model(network, fused=True).to(torch_kernels), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.nbytes), lambda x: x):
        model(random_inputs(network, 50, 2, torch_kernels), record=())
    assert 4 < sum(sizes) / (50 * 2 * 320) < 4.5


def test_results_on_the_cpu_do_not_depend_on_the_threads():
    network, before = random_network(2100), torch.get_num_threads()
    inputs, state = random_inputs(network, 8, 3), busy_state(network, None, 3)
    try:
        found = []
        for threads in (1, 3):
            torch.set_num_threads(threads)
            found.append(outcome(Model(network, fused=True), inputs, state))
    finally:
        torch.set_num_threads(before)
    assert_agree(*found, 0)


@pytest.mark.gpu
def test_a_step_never_waits_for_the_gpu_and_uses_the_current_stream():
    network = random_network(500)
    model, inputs = Model(network, fused=True).cuda(), random_inputs(network, 20, 3, "cuda")

    def gradient():
        return torch.autograd.grad(model(inputs).rates_hz.sum(), model.recurrent_weights)[0]

    expected = gradient()
    late = {name: x.clone() for name, x in inputs.items()}
    for x in inputs.values():
        x.zero_()
    torch.cuda.synchronize()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            for name, x in inputs.items():
                x.copy_(late[name])
            found = gradient()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()
    assert_agree({0: found}, {0: expected}, 1e-5)
