"""What a fork server does once, so that its workers need not."""

import contextlib
import importlib
import importlib.util
from collections.abc import Iterable


def preload(modules: Iterable[str]) -> None:
    for name in filter(importlib.util.find_spec, modules):
        importlib.import_module(name)
        if name == "triton":
            with contextlib.suppress(ImportError, AttributeError):  # it has moved between versions
                # Before its first kernel, Triton hashes its whole compiler.
                importlib.import_module("triton.runtime.cache").triton_key()
