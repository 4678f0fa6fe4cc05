"""The keys of highest cosine: a dense product and `topk` against `spikefuse.similarity`."""

from fusebench import Arm, Deferred, Gate, Tolerance, Workload
from fusebench.workloads.similarity.parameters import Parameters, check

_ARMS = f"{__name__}.arms"


WORKLOAD = Workload(
    description=(
        "For each query, the k keys of highest cosine, with their scores. All arms are as accurate "
        "as float32: on a GPU, the stock ones use no TF32, and the fused one splits each product "
        "into three. Queries whose best scores nearly tie are drawn again, so that indices must be "
        "exact."
    ),
    parameters=Parameters,
    check=check,
    gate=Gate(tolerances={"scores": Tolerance(1e-6, 1e-6)}),
    constant=["key_vectors"],
    fixture=Deferred(f"{__name__}.reference", "make_fixture"),
    redraw=Deferred(f"{__name__}.reference", "redraw"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    size_parameter="keys",
    arms={
        "stock": Arm(
            "baseline",
            Deferred(_ARMS, "search_stock"),
            data="torch",
            description="Normalise queries and keys, multiply, and take torch.topk.",
        ),
        "prenormalised": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_prenormalised"),
            data="torch",
            description="The same, but the keys are normalised once, before the timing.",
        ),
        "onednn": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_onednn"),
            data="torch",
            device="cpu",
            description="The same, with the keys in oneDNN's own layout, as torch.compile keeps "
            "frozen weights, and in tiles whose scores fit the cache.",
        ),
        "fused": Arm(
            "fused",
            Deferred(_ARMS, "search_fused"),
            data="torch",
            sources=Deferred(_ARMS, "kernels"),
            description="spikefuse.similarity.cosine_top_k on the raw keys.",
        ),
    },
)
