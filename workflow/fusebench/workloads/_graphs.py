"""torch's two kinds of graph: compiled ones, and CUDA's, which spare an arm its launch costs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from fusebench.workload import Arrays

Call = Callable[[], Arrays]
T = TypeVar("T")


@dataclass
class _Replay:
    graph: torch.cuda.CUDAGraph
    outputs: Arrays
    captured: Call  # holds the tensors that the graph reads

    def __call__(self) -> Arrays:
        self.graph.replay()
        return self.outputs


def graphed(call: Call, device: str) -> Call:
    """On a GPU it is called once first, since nothing can be compiled or loaded in a capture."""
    if device != "cuda":
        return call
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = call()
    return _Replay(graph, outputs, call)


def compiled(function: Callable[..., T]) -> Callable[..., T]:
    torch.compiler.reset()  # or a long sweep would pass the limit on recompilation, and run eager
    return torch.compile(function, fullgraph=True, dynamic=False)
