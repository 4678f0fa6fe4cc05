"""What a fork server does once, so that its workers need not."""

import contextlib
import importlib
import importlib.util
import sys
import tempfile
from collections.abc import Iterable


def preload(modules: Iterable[str]) -> None:
    for name in filter(importlib.util.find_spec, modules):
        importlib.import_module(name)
        if name == "triton":
            _prepare_triton()


def _prepare_triton() -> None:
    """Before its first kernel, Triton hashes its compiler, asks for the platform, and imports."""
    for module, function in (("cache", "triton_key"), ("build", "platform_key")):
        with contextlib.suppress(ImportError, AttributeError):  # they move between versions
            getattr(importlib.import_module(f"triton.runtime.{module}"), function)()
    with contextlib.suppress(ImportError):
        importlib.import_module("triton.experimental.gluon")


def forget_parent() -> None:
    """A new process would have neither the server's temporary folder nor its random state."""
    tempfile.tempdir = None
    if random := sys.modules.get("numpy.random"):
        random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
