"""Each way of product.cpp, with each width of vectors."""

import math
import random
from dataclasses import replace

import pytest
import torch
from tests.support.catalogue import assert_close, assert_same, drawn, ternary_matrix
from tests.support.processors import instruction_sets, threads

from spikefuse import ternary
from spikefuse.errors import InputError
from spikefuse.tensors import FLOATS
from spikefuse.ternary import products

pytestmark = instruction_sets


@pytest.fixture(autouse=True)
def compiled_with(options, monkeypatch):
    monkeypatch.setattr(products, "_CPU_SOURCE", replace(products._CPU_SOURCE, options=options))


def test_any_product_equals_the_dense_one_whatever_the_threads():
    choice = random.Random(0).choice
    shapes = [(4200, 40, 32, 16), (20, 4200, 128, 200)]  # several tiles, and several preparations
    for _ in range(40):
        rows, columns = choice([1, 17, 65, 700, 1001]), choice([1, 15, 64, 257, 600])
        shapes.append((rows, columns, choice([1, 7, 24, 32, 128, 999]), choice([1, 2, 5, 16, 47])))
    for shape in shapes:
        (packed, dense), (_, columns, _, vectors) = ternary_matrix(*shape[:3]), shape
        for dtype in FLOATS:
            x = drawn(vectors, columns, seed=1).to(dtype)
            with threads(1):
                found = ternary.linear(x, packed, fused=True)
            rtol, atol = torch.finfo(dtype).eps, 2e-6 * columns**0.5
            assert_close(found, x.double() @ dense.T, rtol=rtol, atol=atol)
        with threads(3):
            assert_same(ternary.linear(x, packed, fused=True), found)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("vectors", [1, 3, 32])
def test_an_infinity_spreads_through_its_own_vector_only(dtype, vectors):
    packed, dense = ternary_matrix(1001, 41, 24)
    x = drawn(vectors, 41).to(dtype)
    x[-1, 0] = math.inf  # it lies right behind the end of the vector before
    expected = (x.double()[:, None] * dense).sum(2)
    found = ternary.linear(x, packed, fused=True)
    assert_close(found, expected, rtol=torch.finfo(dtype).eps, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_narrow_value_is_read_and_rounded_as_torch_does(dtype):
    x = torch.arange(-(2**15), 2**15).short().view(dtype)[:, None]
    if dtype == torch.bfloat16:  # a processor's own instruction for it takes subnormals as 0
        x = x[~(x.abs() < torch.finfo(dtype).tiny)][:, None]
    scales = torch.tensor([[1], [1.5], [0.3]])
    found = ternary.linear(x, ternary.pack(torch.ones(3, 1), scales), fused=True)
    assert_same(found, (x.float() * scales.T).to(dtype))


def test_a_lack_of_working_memory_is_an_input_error():
    packed = ternary.pack(torch.ones(2, 2**18))  # each thread prepares a MiB of x
    with threads(2**30), pytest.raises(InputError, match="GiB of working memory"):
        ternary.linear(torch.ones(2**18), packed, fused=True)
