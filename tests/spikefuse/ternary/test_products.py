import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.catalogue import assert_close, assert_same, drawn, scattered, ternary_matrix

from spikefuse import ternary


def test_the_format_is_the_published_one():
    signs = torch.tensor([1, -1, 0, 1])
    assert ternary.pack(signs[None]).words.tolist() == [[0x49]]
    assert ternary.pack_bytes(signs).tolist() == [0x49]
    rows = ternary.pack(-torch.ones(2, 17)).words.view(torch.uint32)
    assert rows.tolist() == [[0xAAAAAAAA, 2]] * 2


@given(st.lists(st.integers(-1, 1), max_size=70))
def test_bytes_are_the_start_of_the_words_and_both_come_back(values):
    signs = torch.tensor(values, dtype=torch.int8)
    data, packed = ternary.pack_bytes(signs), ternary.pack(signs[None])
    assert data.numpy().tobytes() == packed.words.numpy().tobytes()[: -(-len(values) // 4)]
    assert ternary.unpack_bytes(data, len(values)).tolist() == packed.signs()[0].tolist() == values


def test_a_scale_is_its_groups_largest_magnitude(device):
    weights = torch.tensor([[0.5, -4, 2, 0, 0, 0, 3], [-1, 0.6, 0.4, 1, 1, 1, 0]], device=device)
    packed = ternary.quantise(weights, 3)
    assert packed.scales.tolist() == [[4, 1, 3], [1, 1, 1]]
    assert packed.unpacked().tolist() == [[0, -4, 0, 0, 0, 0, 3], [-1, 1, 0, 1, 1, 1, 0]]
    assert ternary.quantise(weights[:, :0]).scales.shape == (2, 0)


GENERAL = [(1, 1, 128, 1), (5, 33, 7, 3), (3, 600, 1, 1), (9, 256, 64, 2), (3, 0, 128, 2)]
TILED = [
    (1, 32, 128, 1),
    (33, 2720, 128, 3),
    (17, 640, 256, 8),
    (5, 160, 200, 2),
    (0, 128, 128, 1),
    (4, 128, 128, 0),
]
ONE_VECTOR = [(1, 64, 128, 1), (17, 704, 256, 1), (33, 3264, 128, 1), (5, 576, 600, 1)]
ONE_VECTOR += [(3, 9216, 128, 1), (3, 9280, 128, 1), (3, 0, 128, 1)]  # either side of its limits


@pytest.mark.parametrize(
    ("rows", "columns", "group_size", "vectors", "dtype"),
    [
        *[
            (*shape, torch.float32)
            for shape in (*GENERAL, *TILED, *ONE_VECTOR, (20, 1408, 128, 35))
        ],
        *[(5, 33, 7, 3, torch.float16), (33, 384, 128, 1, torch.float16)],
        *[(33, 2688, 128, 1, torch.bfloat16), (70, 1408, 128, 15, torch.bfloat16)],
    ],
)
def test_products_equal_the_dense_ones(anywhere, rows, columns, group_size, vectors, dtype):
    packed, dense = ternary_matrix(rows, columns, group_size)
    b = drawn(columns, vectors, seed=1).to(dtype)
    found = ternary.matmul(
        packed.to(anywhere.device), scattered(b.to(anywhere.device)), fused=anywhere.fused
    )
    assert found.dtype == dtype
    assert_close(found, dense @ b.double(), rtol=torch.finfo(dtype).eps, atol=2e-6 * columns**0.5)


def test_float32_activations_lose_no_bit(anywhere):
    x = (drawn(128) * 10.0 ** torch.linspace(-25, 30, 128)).to(anywhere.device)
    negation = ternary.pack(-torch.eye(128, device=anywhere.device))
    assert_same(ternary.matmul(negation, x, fused=anywhere.fused), -x)


@pytest.mark.parametrize("columns", [31, 32])
def test_nan_and_infinity_spread_as_in_a_dense_product(anywhere, columns):
    signs = torch.zeros(3, columns, device=anywhere.device)
    signs[0, 5], signs[1, 5] = 1, -1
    x = torch.ones(1, 3, columns, device=anywhere.device)
    x[0, 0, 5], x[0, 1, 9] = math.inf, math.nan
    expected = torch.tensor([[[math.inf, -math.inf, math.nan], [math.nan] * 3, [1, -1, 0]]])
    assert_same(ternary.linear(x, ternary.pack(signs), fused=anywhere.fused), expected)
