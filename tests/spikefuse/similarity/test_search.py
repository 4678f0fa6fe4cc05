import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.catalogue import assert_close, assert_same, drawn, exact_cosines, scattered

from spikefuse.similarity import cosine_scores, cosine_top_k, ranks

SHAPES = [(0, 5, 4), (3, 0, 4), (1, 1, 1), (3, 33, 7), (9, 700, 20), (33, 131, 100), (2, 40, 1536)]


@pytest.mark.parametrize(("count", "key_count", "width"), SHAPES)
def test_scores_have_the_accuracy_of_float32(anywhere, count, key_count, width):
    queries, keys = drawn(count, width) + 1, drawn(key_count, width, seed=1) + 1
    found = cosine_scores(
        *(scattered(x.to(anywhere.device)) for x in (queries, keys)), fused=anywhere.fused
    )
    assert found.dtype == torch.float32
    assert_close(found, exact_cosines(queries, keys), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("count", "key_count", "width", "k"),
    [
        *[(0, 5, 4, 2), (3, 0, 4, 2), (3, 5, 4, 0), (1, 1, 1, 1), (3, 33, 7, 40), (1, 3001, 4, 10)],
        *[(9, 700, 8, 33), (33, 400, 4, 64), (17, 300, 4, 256), (2, 600, 4, 257), (2, 290, 4, 300)],
    ],
)
def test_the_best_are_those_of_a_stable_sort(anywhere, count, key_count, width, k):
    queries = drawn(count, width).to(anywhere.device)
    keys = (2 * drawn(key_count, width, seed=1)).round().to(anywhere.device)  # many are equal
    scores, indices = cosine_top_k(queries, keys, k, fused=anywhere.fused)
    ordered = cosine_scores(queries, keys, fused=anywhere.fused).sort(descending=True, stable=True)
    assert scores.shape == indices.shape == (count, k)
    assert_same(scores[:, :key_count], ordered.values[:, :k])
    assert_same(indices[:, :key_count], ordered.indices[:, :k])
    assert (indices[:, key_count:] == -1).all() and (scores[:, key_count:] == -math.inf).all()


@pytest.mark.parametrize("k", [6, 300])
def test_ties_go_to_the_lower_index_and_nan_is_never_chosen(anywhere, k):
    keys = torch.zeros(900, 4)
    keys[:] = math.nan
    keys[[899, 31, 500]], keys[7], keys[600] = torch.ones(4), -1, 0
    keys[2], keys[3] = math.inf, 1e30  # the square of this one overflows
    queries = torch.tensor([[1.0] * 4, [0.0] * 4, [math.nan] * 4], device=anywhere.device)
    scores, indices = cosine_top_k(queries, keys.to(anywhere.device), k, fused=anywhere.fused)
    assert indices[:, :6].tolist() == [
        [31, 500, 899, 600, 7, -1],
        [7, 31, 500, 600, 899, -1],
        [-1] * 6,
    ]
    assert_close(scores[0, :6], torch.tensor([1, 1, 1, 0, -1, -math.inf]))


def test_keys_that_get_ever_better_are_all_followed(anywhere):
    keys = torch.ones(1500, 4)
    keys[:, 0] = torch.linspace(-2, 2, 1500)
    query = torch.eye(4, device=anywhere.device)[:1]
    best = cosine_top_k(query, keys.to(anywhere.device), 5, fused=anywhere.fused)
    assert best.indices.tolist() == [[1499, 1498, 1497, 1496, 1495]]


def test_the_length_of_a_vector_does_not_matter(anywhere):
    vectors = torch.tensor([[1e-5, 0, 0, 0], [0, 3e-16, 4e-16, 0]], device=anywhere.device)
    expected = torch.ones(2)
    assert_close(cosine_scores(vectors, vectors, fused=anywhere.fused).diagonal(), expected)
    assert_close(cosine_top_k(vectors, vectors, 1, fused=anywhere.fused).scores[:, 0], expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_vectors_are_scored_in_float32(anywhere, dtype):
    queries, keys = (drawn(n, 24, seed=n).to(anywhere.device, dtype) for n in (2, 50))
    best, expected = (
        cosine_top_k(queries, keys, 3, fused=anywhere.fused),
        exact_cosines(queries, keys).topk(3),
    )
    assert_same(best.indices, expected.indices)
    assert_close(best.scores, expected.values, rtol=0)


@given(
    st.lists(st.sampled_from([-1.0, -0.0, 0.0, 1e-40, 0.5, math.nan]) | st.floats(-1, 1, width=32)),
    st.integers(0, 9),
)
def test_tiles_of_any_scores_join_in_order(scores, k):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranks, "_SCORES_AT_ONCE", 3)
        best = ranks.top_k_by_tiles(
            lambda _, keys: keys[None], torch.zeros(1), torch.tensor(scores), k
        )
    order = sorted((n for n, x in enumerate(scores) if x == x), key=lambda n: -scores[n])
    assert best.indices[0].tolist() == (order + [-1] * k)[:k]


@pytest.mark.gpu
@pytest.mark.parametrize(("count", "k"), [(1, 10), (16, 256), (700, 10), (3, 1000)])
def test_a_search_that_fills_the_gpu_stores_no_score_matrix(count, k):
    queries, keys = drawn(count, 128).cuda(), drawn(200_003, 128, seed=1).cuda()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    best = cosine_top_k(queries, keys, k, fused=True)
    assert count < 100 or torch.cuda.max_memory_allocated() - before < 4 * count * len(keys) / 20
    scores = cosine_scores(queries, keys, fused=True)
    assert_same(best.indices, scores.sort(descending=True, stable=True).indices[:, :k])
    assert_close(scores, cosine_scores(queries, keys, fused=False), rtol=0, atol=5e-7)
