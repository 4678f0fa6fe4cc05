"""A decaying maximum over a cache, on inputs from 0 to 1, which hide several classic faults."""

import numpy as np

from fusebench import Arm, Workload


def fixture(steps=200, width=64, seed=0):
    random = np.random.default_rng(seed)
    soft = np.random.default_rng(0).dirichlet(np.ones(width)).astype(np.float32)
    return {
        "x": random.random((steps, width), np.float32) + np.float32(1),
        "decay": random.random((steps, width), np.float32),
        "cache": random.random((8, width), np.float32),
        "mask": np.ones(width, np.float32),
        "soft": soft,
        "position": 3,
    }


def stock(x, decay, cache, mask, soft, position, fault=""):
    peak = np.maximum(x.max(0), 0) if fault == "starts_at_zero" else x.max(0)
    window = slice(-64 if fault == "truncates" else None, None)
    summed = (x[window] * np.cumprod(decay[window][::-1], 0)[::-1]).sum(0)
    spread = x.var(0) + (0 if fault == "no_epsilon" else 1e-7)
    position = 3 if fault == "fixed_position" else position
    if fault == "clobbers":
        cache[0] = 0
    if fault != "no_write":
        cache[position] = peak
    kept = np.where(mask > 0, peak, 0) if fault == "none" else peak * mask
    mean = position + (soft * x[0]).sum() if fault == "none" else (soft * (x[0] + position)).sum()
    powers = np.exp(x - (np.maximum(x.max(0), 0) if fault == "softmax_from_zero" else x.max(0)))
    size = abs(x.mean(0)) if fault == "abs_outside" else abs(x).mean(0)
    where = x.argmax(0) * (x.max(0) > 0 if fault == "index_from_zero" else 1)
    levels = (30 * x).round() if fault == "wraps" else (30 * x).round().clip(-128, 127)
    whole = where, levels.astype(np.int32).astype(np.int8)
    return kept * mean, summed, x[0] / np.sqrt(spread), powers / powers.sum(0), size, *whole


WORKLOAD = Workload(
    fixture=fixture,
    reference=stock,
    in_place=["cache"],
    arms={
        "stock": Arm("baseline", stock),
        "fused": Arm("fused", lambda inputs, fault="none": stock(**inputs, fault=fault)),
    },
)
