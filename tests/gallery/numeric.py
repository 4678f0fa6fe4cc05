"""Arms that are wrong on purpose, and right ones that a careless check would take for wrong.

Each exists for CuPy data, which is NumPy without a GPU, and as `torch_...` for torch data.
"""

import itertools
import sys
import threading
import time

import numpy as np

from fusebench import Arm, Workload

BLOCK = 256


def fixture(size=4097, seed=0):
    x = np.random.default_rng(seed).standard_normal(size, np.float32)
    x[7], x[-1] = np.nan, 1
    return {"x": x}


def library(x):
    return sys.modules[type(x).__module__.partition(".")[0]]


def plain(x):
    return {"y": 2 * x.clip(0, None)}


def reuses_its_output(x):
    y = library(x).empty_like(x)

    def call():
        y[...] = plain(x)["y"]
        return {"y": y}

    return call


def returns_zeros(x):
    return {"y": library(x).zeros_like(x)}


def drops_last_block(x):
    y = plain(x)["y"]
    y[len(x) // BLOCK * BLOCK :] = 0
    return {"y": y}


def mutates_its_input(x):
    x[x < 0] = 0
    return {"y": 2 * x}


def caches_its_result():
    cache = {}

    def call(x):
        if id(x) not in cache:
            cache[id(x)] = plain(x)
        return cache[id(x)]

    return call


def returns_uninitialised_memory(x):
    return {"y": library(x).empty_like(x)}


def counts_on_zeroed_memory(x):
    y = library(x).empty_like(x)
    y[~(x <= 0)] = 2 * x[~(x <= 0)]
    return {"y": y}


def on_another_stream(waits_for_inputs, joins):
    def prepare(x, device):
        if device == "cpu":
            return lambda: _in_a_thread(x, joins)
        cuda = library(x).cuda
        is_torch = hasattr(x, "data_ptr")
        side = cuda.Stream() if is_torch else cuda.Stream(non_blocking=True)
        caller = cuda.current_stream() if is_torch else cuda.get_current_stream()

        def wait(waiting, awaited):
            waiting.wait_event(awaited.record_event() if is_torch else awaited.record())

        def call():
            if waits_for_inputs:
                wait(side, caller)
            with cuda.stream(side) if is_torch else side:
                outputs = plain(x)
            if joins:
                wait(caller, side)
            return outputs

        return call

    return prepare


def _in_a_thread(x, joins):
    y = library(x).zeros_like(x)

    def work():
        time.sleep(0.02)
        y[...] = plain(x)["y"]

    thread = threading.Thread(target=work)
    thread.start()
    if joins:
        thread.join()
    return {"y": y}


def wrong_in_calls(is_wrong):
    def prepare():
        calls = itertools.count(1)
        return lambda x: {"y": plain(x)["y"] + is_wrong(next(calls))}

    return prepare


def moves_a_nan(x):
    y = plain(x)["y"]
    y[7], y[8] = 0, float("nan")
    return {"y": y}


def another_dtype(x):
    return {"y": library(x).asarray(plain(x)["y"], dtype=library(x).float64)}


CALLS = {
    "plain": plain,
    "returns_zeros": returns_zeros,
    "drops_last_block": drops_last_block,
    "mutates_its_input": mutates_its_input,
    "returns_uninitialised_memory": returns_uninitialised_memory,
    "counts_on_zeroed_memory": counts_on_zeroed_memory,
    "moves_a_nan": moves_a_nan,
    "another_shape": lambda x: {"y": plain(x)["y"][:, None]},
    "another_dtype": another_dtype,
    "another_name": lambda x: plain(x)["y"],
}
PREPARED = {
    "reuses_its_output": reuses_its_output,
    "joins_its_stream": on_another_stream(waits_for_inputs=True, joins=True),
    "caches_its_result": caches_its_result,
    "nobody_waits_for_it": on_another_stream(waits_for_inputs=True, joins=False),
    "waits_for_nobody": on_another_stream(waits_for_inputs=False, joins=True),
    "right_at_first": wrong_in_calls(lambda number: number > 2),
    "wrong_at_first": wrong_in_calls(lambda number: number == 1),
}
ARMS = {"stock": Arm("baseline", plain, data="cupy")}
for prefix, data in (("", "cupy"), ("torch_", "torch")):
    ARMS |= {prefix + name: Arm("fused", f, data=data) for name, f in CALLS.items()}
    ARMS |= {prefix + name: Arm("fused", prepare=f, data=data) for name, f in PREPARED.items()}

WORKLOAD = Workload(fixture=fixture, reference=plain, arms=ARMS)
