"""Each way of search.cpp, with each width of vectors."""

import math
import random
from dataclasses import replace

import pytest
import torch
from tests.support.catalogue import assert_close, assert_same, drawn, exact_cosines
from tests.support.processors import instruction_sets, threads

from spikefuse.similarity import cosine_scores, cosine_top_k, cpu
from spikefuse.tensors import FLOATS

pytestmark = instruction_sets


@pytest.fixture(autouse=True)
def compiled_with(options, monkeypatch):
    monkeypatch.setattr(cpu, "SOURCE", replace(cpu.SOURCE, options=options))


def test_any_search_equals_a_stable_sort_whatever_the_threads():
    choice = random.Random(0).choice
    shapes = [(769, 70, 33), (1, 70, 1536), (300, 3, 300)]
    for _ in range(40):
        shapes.append((choice([1, 2, 4, 7, 65]), choice([1, 63, 500, 2001]), choice([3, 32, 135])))
    for count, key_count, width in shapes:
        queries, k = drawn(count, width) + 1, choice([1, 10, 100, 600])
        distinct = (drawn(41, width, seed=1) + 1).to(choice(FLOATS))
        copied = torch.arange(key_count) % 41
        with threads(1):
            scores = cosine_scores(queries, distinct[copied], fused=True)
        assert_close(scores, exact_cosines(queries, distinct)[:, copied], rtol=0, atol=1e-6)
        assert_same(scores, scores[:, copied])  # equal keys tie wherever they lie
        ordered = scores.sort(descending=True, stable=True)
        with threads(choice([1, 2, 3])):
            best = cosine_top_k(queries, distinct[copied], k, fused=True)
            assert_same(cosine_scores(queries, distinct[copied], fused=True), scores)
        assert_same(best.scores[:, :key_count], ordered.values[:, :k])
        assert_same(best.indices[:, :key_count], ordered.indices[:, :k])
        assert (best.indices[:, key_count:] == -1).all()


@pytest.mark.parametrize("count", [1, 5])
def test_a_key_that_is_not_finite_spoils_no_neighbour(count):
    queries, keys = drawn(count, 37), drawn(100, 37, seed=1)
    keys[5, 0], keys[20, 30], keys[40, -1], keys[60] = math.inf, math.nan, 1e30, 0
    found = cosine_scores(queries, keys, fused=True)
    assert found[0].isnan().nonzero().flatten().tolist() == [5, 20, 40]
    assert_close(found, cosine_scores(queries, keys, fused=False))
