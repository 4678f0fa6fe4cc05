import math

import pytest
import torch
from tests.support.catalogue import assert_close, assert_same, drawn, scattered

from spikefuse.spiking import Stdp, Traces, stdp_step


def test_a_pair_on_one_step_loses_two_thousandths(anywhere):
    weights, fired = (
        torch.ones(1, 1, device=anywhere.device),
        torch.tensor([True], device=anywhere.device),
    )
    traces = stdp_step(
        weights, fired, fired, Traces(0 * weights[0], 0 * weights[0]), fused=anywhere.fused
    )
    assert weights.item() == pytest.approx(0.998, abs=1e-7) and [x.item() for x in traces] == [1, 1]


@pytest.mark.parametrize(
    ("rows", "columns", "activity"),
    [
        (0, 0, 1),
        (0, 5, 1),
        (5, 0, 1),
        (33, 31, 0.3),
        (9, 4097, 0.1),
        (17, 8200, 0.02),
        (8, 4096, 1),
    ],
)
@pytest.mark.parametrize("counts", [False, True])
def test_steps_follow_the_dense_formula(anywhere, rows, columns, activity, counts):
    rule, expected = Stdp(0.3, 0.2, 10, 0.25, 1), 0.25 + 0.75 * drawn(rows, columns, uniform=True)
    weights = expected.to(anywhere.device, copy=True)
    weights = scattered(weights) if counts else weights
    x, y = drawn(columns, uniform=True), drawn(rows, uniform=True)
    traces = Traces(scattered(x.to(anywhere.device)), y.to(anywhere.device))
    for step in range(2):
        a, b = (drawn(n, seed=step + n + 1, uniform=True) < activity for n in (columns, rows))
        a, b = (2.0 * a, 3.0 * b) if counts else (a, b)
        old, copies = traces, [trace.clone() for trace in traces]
        spikes = (a.to(anywhere.device), b.to(anywhere.device))
        traces = stdp_step(weights, *spikes, traces, 2, rule=rule, fused=anywhere.fused)
        assert all(map(torch.equal, old, copies))
        x, y = math.exp(-0.2) * x.double() + a, math.exp(-0.2) * y.double() + b
        expected = (expected + 0.3 * b[:, None] * x - 0.2 * a * y[:, None]).clamp(0.25, 1)
    for found, right in zip((weights, *traces), (expected, x, y), strict=True):
        assert_close(found, right)


def test_only_rows_and_columns_that_spiked_are_touched(anywhere):
    nan = math.nan
    weights = torch.tensor([[9, 9, 9], [9, nan, 9], [9, 9, 9]], device=anywhere.device)
    pre, post = torch.tensor([[0, 1, 0], [0, 0, 1]], device=anywhere.device).bool()
    traces = Traces(*torch.tensor([[nan, 0, 0], [0, 0, 0]], device=anywhere.device))
    stdp_step(weights, pre, post, traces, fused=anywhere.fused)
    assert_same(weights, torch.tensor([[9, 2, 9], [9, nan, 9], [nan, 2, 2]]))
