"""Of many calls that all differ by rounding, the one that is wrong is kept."""

import itertools
from unittest.mock import Mock

import numpy as np
import pytest

from fusebench.api.stored import Stored, save_arrays
from fusebench.measure.worker.buffers import placer, set_all_bits
from fusebench.measure.worker.repeats import repeat_calls, slowdown_when_checked
from fusebench.measure.worker.timer import Timer, Timing


@pytest.mark.parametrize("wrong", [1.05, np.nan, np.inf])
@pytest.mark.parametrize(
    ("data", "dtype"), [("numpy", "float16"), ("torch", "bfloat16"), ("torch", "float32")]
)
def test_the_furthest_call_is_kept(tmp_path, device, data, dtype, wrong):
    place, calls = placer(data, device), itertools.count()
    right = np.array([1, 1024, np.nan, -np.inf], np.float32)

    def call():
        values, number = right.copy(), next(calls)
        values[1] += 8 * (number % 2) + ((wrong - 1) * 1024 if number == 7 else 0)
        return {"y": place(values.astype("f2" if data == "numpy" else "f4"), dtype), "n": 3}

    save_arrays(tmp_path / "timed", call())
    repeats, late = repeat_calls(
        call, lambda: None, set_all_bits, Timer(None), ((20, 600),), tmp_path
    )
    assert (repeats.calls, repeats.differing, late) == (20, 10, {})
    np.testing.assert_allclose(Stored(tmp_path / "repeated")["y"][1], 8 + 1024 * wrong, rtol=0.01)


@pytest.mark.parametrize(("latency", "slowdown"), [(1e-5, 200), (2e-3, None)])
def test_a_checked_call_may_be_slower_by_its_wait_for_the_gpu(latency, slowdown):
    driver = Mock(**{"seconds_between.return_value": 0})
    timer = Timer(driver)
    timer.sample = lambda *_: Timing(1e-5, None, 3, None, 1e-5)

    def block(call, calls):
        is_arm = (result := call()) is arm_output
        return Timing(0, None, 1, result, 2e-3 if is_arm else latency)

    timer.block, arm_output = block, np.ones(3)
    found = slowdown_when_checked(lambda: arm_output, lambda: None, timer, 1e-5, 2e-3)
    assert found == pytest.approx(slowdown)
    driver.fill.assert_called_with(driver.allocate.return_value, 1, 0)
