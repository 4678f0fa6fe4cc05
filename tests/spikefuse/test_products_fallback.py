"""What similarity and ternary do with CPU tensors where their kernels do not build."""

import pytest
import torch
from tests.support.catalogue import assert_same, drawn

from spikefuse import runtime, similarity, ternary
from spikefuse.runtime import fallback, modules

X = drawn(5, 40)


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: similarity.cosine_scores(X, X, **options),
        lambda **options: torch.cat(similarity.cosine_top_k(X, X, 2, **options)),
        lambda **options: ternary.linear(X, ternary.quantise(X), **options),
    ],
)
def test_without_a_compiler_auto_takes_the_reference_and_true_insists(call, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(fallback, "_fallbacks", {})
    monkeypatch.setattr(fallback, "_failed", set())
    for module in (runtime, modules):  # past the modules that other tests have loaded
        monkeypatch.setattr(module, "load_cpu", runtime.CpuModule)
    assert_same(call(), call(fused=False))
    assert [x.backend for x in runtime.fallbacks()] == ["plain"]
    with pytest.raises(runtime.CompileError, match=r"no C\+\+ compiler"):
        call(fused=True)
