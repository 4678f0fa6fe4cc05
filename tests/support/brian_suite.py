"""A pytest plugin that runs Brian2's own tests on the spikefuse device; see `make test-brian`.

A test may be skipped for a feature that the device refuses only if that is one of REFUSED.
"""

import re
import sys
from pathlib import Path

import brian2
import pytest
from tests.support import emulator

import spikefuse.brian  # noqa: F401
from spikefuse.engine import layout

REFUSED = re.compile("multicompartment neurons|a GSL integrator")


def pytest_addoption(parser):
    parser.addoption("--on", default="auto", choices=["auto", "cpu", "cuda", "emulated"])
    parser.addoption("--workers", type=int, default=0, help="of each model; 0 is by its size")
    parser.addoption("--every", type=int, default=1, help="run only each so-manyth test")


def pytest_configure(config):
    on = config.getoption("on")
    if on == "emulated":
        emulator.install(pytest.MonkeyPatch())
        layout.MOST_BLOCK = 64
    # What Brian's conftest.py reads.
    settings = {
        "brian_prefs": {
            "codegen.target": "numpy",
            "devices.spikefuse.device": "cuda" if on == "emulated" else on,
            "devices.spikefuse.workers": config.getoption("workers"),
        },
        "device": "spikefuse",
        "device_options": {"directory": None, "with_output": False},
        "fail_for_not_implemented": True,
    }
    vars(config).update(settings)
    getattr(config, "workerinput", {}).update(settings)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    items[:] = items[:: config.getoption("every")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except NotImplementedError as error:
        if refused := REFUSED.search(str(error)):
            pytest.skip(f"refused: {refused[0]}")
        raise


if __name__ == "__main__":
    package = Path(brian2.__file__).parent
    own = ["-c", package / "tests/pytest.ini", "--rootdir", package, "--confcutdir", package]
    own += ["-p", "tests.support.brian_suite", "-p", "no:cacheprovider", "-W", "ignore"]
    own += ["-q", "-rs", "--show-capture=no", "-m", "standalone_compatible", package / "tests"]
    sys.exit(pytest.main([*map(str, own), *sys.argv[1:]]))
