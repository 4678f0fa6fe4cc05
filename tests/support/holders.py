"""Arms that hold known amounts of memory, and that make their libraries start up in many ways."""

import numpy as np

from fusebench import Arm, Workload

HELD_MIB = 24


def fixture(seed=0):
    return {"x": np.random.default_rng(seed).random((512, 512), np.float32)}  # 1 MiB


def block(x):
    shape = (HELD_MIB * 2**18,)
    return x.new_ones(shape) if hasattr(x, "new_ones") else np.ones_like(x, shape=shape)


def temporary(x):
    return x * block(x)[:512] * x


def prepared(x):
    table = block(x)
    return lambda x: x * table[:512] * x


_SHARED = []


def shared_by_cases(x):
    if not _SHARED:
        _SHARED.append(block(x))
    return x * _SHARED[0][:512] * x


def imports(x):
    import scipy.linalg

    scipy.linalg.blas.sgemm(1, x.T, x.T)
    return x * x


def multiplies(x):
    """Its operand takes HELD_MIB, and BLAS packs a copy of that into its workspace."""
    block(x).reshape(-1, 512) @ x[:, :16]
    return x * x


def differentiates(x):
    import torch

    leaf = x.detach().requires_grad_()
    corner = leaf[:64, :64]
    y = x * x  # first, since autograd's thread frees its arrays in its own time
    torch.autograd.grad(corner @ corner, corner, torch.ones_like(corner))
    return y


def replays(x):
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x @ x
    return lambda: graph.replay() or y


def compiles(x):
    import torch

    torch.compiler.reset()
    return torch.compile(lambda x: x * x, backend="aot_eager")


WORKLOAD = Workload(
    fixture=fixture,
    reference=np.square,
    arms={
        "plain": Arm("baseline", np.square),
        "temporary": Arm("fused", temporary),
        "prepared": Arm("fused", prepare=prepared),
        "shared": Arm("fused", shared_by_cases),
        "imports": Arm("fused", imports),
        "multiplies": Arm("fused", multiplies),
        "torch_shared": Arm("fused", shared_by_cases, data="torch"),
        "torch_multiplies": Arm("fused", multiplies, data="torch"),
        "differentiates": Arm("fused", differentiates, data="torch"),
        "replays": Arm("fused", prepare=replays, data="torch", device="cuda"),
        "cupy_shared": Arm("fused", shared_by_cases, data="cupy", device="cuda"),
        "compiles": Arm("fused", prepare=compiles, data="torch"),
    },
)
