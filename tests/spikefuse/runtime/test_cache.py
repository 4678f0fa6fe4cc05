import multiprocessing
import os
import signal
import time

import pytest

from spikefuse.runtime import CompileError
from spikefuse.runtime.cache import cached

processes = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")


def test_concurrent_builds_write_once_and_see_the_whole_entry(tmp_path):
    def write(path):
        (tmp_path / f"builder-{os.getpid()}").touch()
        with path.open("w") as entry:
            print("first half", file=entry, flush=True)
            time.sleep(0.2)
            print("second half", file=entry)

    def build():
        assert cached(["same"], ".bin", write).read_text() == "first half\nsecond half\n"

    builders = [processes.Process(target=build) for _ in range(4)]
    for builder in builders:
        builder.start()
    for builder in builders:
        builder.join()
    assert [builder.exitcode for builder in builders] == [0] * 4
    assert len(list(tmp_path.glob("builder-*"))) == 1


def test_a_killed_build_leaves_neither_an_entry_nor_a_held_lock():
    def die(path):
        path.write_text("half")
        os.kill(os.getpid(), signal.SIGKILL)

    builder = processes.Process(target=cached, args=(["key"], ".bin", die))
    builder.start()
    builder.join()
    assert builder.exitcode == -signal.SIGKILL
    assert cached(["key"], ".bin", lambda path: path.write_text("whole")).read_text() == "whole"


def test_an_interrupted_build_leaves_only_its_lock_file(cache):
    def interrupt(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached(["key"], ".bin", interrupt)
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}


def test_an_unusable_cache_says_how_to_move_it(cache):
    cache.touch()
    with pytest.raises(CompileError, match="set SPIKEFUSE_CACHE"):
        cached(["key"], ".so", lambda path: path.touch())
