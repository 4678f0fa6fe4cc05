"""Each kernel for many vectors, and the choice among them."""

import struct
from dataclasses import replace

import pytest
import torch
from tests.support.catalogue import assert_close, assert_same, drawn, ternary_matrix
from tests.support.emulator import GPU, GPUS

from spikefuse import runtime, ternary
from spikefuse.runtime.structs import struct_fields
from spikefuse.ternary import plans, products

H100 = replace(GPU, multiprocessors=132)
BF16 = torch.bfloat16
KINDS = [plans._STAGED, plans._warpgroups(2, 48)]
EACH = [
    *[(plan, BF16) for plan in plans.candidates(128, 128, 99, BF16, H100)],
    *[(plan, torch.float32) for plan in plans.candidates(128, 128, 99, torch.float32, H100)],
    *[(plan, torch.float16) for plan in KINDS],
]


def named(value):
    is_plan = isinstance(value, plans.Plan)
    return f"{value.kernel}-{value.rows}x{value.vectors}" if is_plan else None


@pytest.fixture
def linear_by(placed, monkeypatch):
    def linear(plan, x, weights):
        if plan.kernel == "warpgroups" and products._gpu(0).capability != 90:
            pytest.skip("wgmma needs sm_90")
        monkeypatch.setattr(products, "choose", lambda *_: plan)
        return ternary.linear(x.to(placed.device), weights.to(placed.device), fused=True)

    return linear


def assert_right(linear_by, plan, dtype, rows, columns, group_size, vectors):
    packed, dense = ternary_matrix(rows, columns, group_size)
    x = drawn(vectors, columns, seed=1).to(dtype)
    limits = {"rtol": torch.finfo(dtype).eps, "atol": 2e-6 * columns**0.5}
    assert_close(linear_by(plan, x, packed), x.double() @ dense.T, **limits)


@pytest.mark.parametrize("placed", GPUS, indirect=True)
class TestKernels:
    @pytest.mark.parametrize(("plan", "dtype"), EACH, ids=named)
    def test_tiles_that_are_cut_on_each_side(self, linear_by, plan, dtype):
        assert_right(linear_by, plan, dtype, plan.rows + 8, 320, 128, plan.vectors + 3)

    @pytest.mark.parametrize("plan", KINDS, ids=named)
    @pytest.mark.parametrize("shape", [(8, 64, 128, 1), (16, 2432, 384, 17), (8, 192, 200, 97)])
    def test_groups_of_other_sizes(self, linear_by, plan, shape):
        assert_right(linear_by, plan, BF16, *shape)

    @pytest.mark.parametrize("plan", KINDS, ids=named)
    def test_infinity_stays_in_its_own_vector(self, linear_by, plan):
        signs, x = torch.zeros(8, 192), torch.ones(19, 192, dtype=BF16)
        signs[0, 5], signs[1, 5], x[3, 5] = 1, -1, torch.inf
        assert_same(linear_by(plan, x, ternary.pack(signs)), (x.float() @ signs.T).to(BF16))

    @pytest.mark.parametrize("plan", KINDS, ids=named)
    def test_scales_keep_the_bits_that_the_activations_lack(self, linear_by, plan):
        scales = torch.tensor([[1 + 2**-20, -1], [1, 2**-23 - 1]] * 4)
        weights = ternary.pack(torch.ones(8, 256), scales)
        found = linear_by(plan, torch.ones(17, 256, dtype=BF16), weights)
        assert found.tolist() == [[2**-13, 2**-16] * 4] * 17


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [BF16, torch.float16, torch.float32])
def test_a_graph_of_large_products_in_which_each_reads_the_last(dtype):
    packed, dense = ternary_matrix(1024, 1024, 128)
    weights, dense = packed.to("cuda"), dense.cuda()
    x = (drawn(5000, 1024) / 256).to("cuda", dtype)
    ternary.linear(x, weights, fused=True)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        first = ternary.linear(x, weights, fused=True)
        second = ternary.linear(first, weights, fused=True)
    x.neg_()
    graph.replay()
    for found, given in (first, x), (second, first):
        assert_close(found, given.double() @ dense.T, rtol=torch.finfo(dtype).eps, atol=64e-6)


@pytest.mark.parametrize(
    ("rows", "columns", "dtype", "capability", "kernel"),
    [
        (13824, 2560, BF16, 90, "warpgroups"),
        (13828, 2560, BF16, 90, "staged"),
        (13824, 2592, BF16, 90, "staged"),
        (13824, 2560, torch.float32, 90, "staged"),
        (13824, 2560, BF16, 80, "staged"),
        (13824, 2560, BF16, 120, "staged"),
        (13824, 2561, BF16, 90, "general"),
        (0, 2560, BF16, 90, "tiled"),
        (13824, 0, BF16, 90, "tiled"),
    ],
)
def test_512_vectors_get_a_listed_kernel_that_can_take_them(
    monkeypatch, rows, columns, dtype, capability, kernel
):
    gpu = replace(H100, capability=capability)
    monkeypatch.setattr(products, "_gpu", lambda index: gpu)
    plan = plans.choose(rows, columns, 128, 512, dtype, gpu)
    assert plan.kernel == kernel
    assert plans.source_of(plan, dtype) in ternary.kernel_sources(columns, 128, 512, dtype)


@pytest.mark.parametrize(
    ("shape", "vectors", "dtype", "capability", "fastest"),
    [
        ((13824, 2560), 512, BF16, 90, "warpgroups-128x176"),
        ((13824, 2560), 384, BF16, 90, "warpgroups-128x128"),
        ((2560, 6912), 24, BF16, 90, "warpgroups-64x32"),
        ((2560, 6912), 4096, BF16, 90, "warpgroups-128x160"),
        ((2560, 6912), 4096, torch.float16, 90, "warpgroups-128x176"),
        ((2560, 6912), 64, torch.float32, 90, "tiled-32x32"),
        ((2560, 6912), 128, torch.float32, 90, "staged-128x32"),
        ((2560, 6912), 128, BF16, 80, "tiled-32x32"),
        ((2560, 6912), 192, BF16, 80, "staged-128x32"),
    ],
)
def test_the_costs_lead_to_the_tile_that_was_measured_to_be_fastest(
    shape, vectors, dtype, capability, fastest
):
    gpu = replace(H100, capability=capability)
    assert named(plans.choose(*shape, 128, vectors, dtype, gpu)) == fastest


@pytest.mark.parametrize("plan", [x for x in plans._COSTS[BF16] if x.shared_bytes], ids=named)
def test_each_width_compiles_and_expects_the_maps_where_a_launch_puts_them(plan):
    cubin = runtime.build_cuda(plans.source_of(plan, BF16), 90).path.read_bytes()
    fields = struct_fields(plans.source_of(plan, BF16).path, "Product")
    offset = 8 * len(fields) + len(products._PADDING)
    assert struct.pack("<2BHI2H", 4, 0x17, 12, 0, 2, offset) in cubin  # parameter 2's KPARAM_INFO
