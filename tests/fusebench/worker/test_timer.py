"""On a clock that moves only when told to."""

import pytest

from fusebench.worker.timer import Timer


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def taking(self, seconds):
        def call():
            self.now += seconds
            return self.now

        return call


@pytest.mark.parametrize(
    ("seconds", "least", "calls"), [(2**-20, 2**-10, 1536), (1, 2**-10, 3), (2**-20, 0, 3)]
)
def test_only_calls_too_short_for_the_timer_are_repeated(seconds, least, calls):
    clock = Clock()
    timing = Timer(None, clock).sample(clock.taking(seconds), 3, least)
    assert timing == (seconds, None, calls, clock.now, None)


def test_work_between_calls_is_not_timed():
    clock = Clock()
    timing = Timer(None, clock).sample(clock.taking(1), 4, 0, [clock.taking(100)])
    assert timing.seconds == 1 and clock.now == 404
