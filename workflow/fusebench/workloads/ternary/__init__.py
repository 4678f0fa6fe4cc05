"""Products with ternary weights: stock torch and GemLite against `spikefuse.ternary`."""

from fusebench import Arm, Deferred, Gate, Tolerance, Workload
from fusebench.workloads.common.rounding import HALF_RTOL
from fusebench.workloads.ternary.parameters import Parameters, check

_ARMS = f"{__name__}.arms"
_COARSE = Tolerance(2**-7, 0.014)  # for float16 that is rounded after each of many partial sums


def _tolerances(parameters: Parameters) -> dict[str, Tolerance]:
    """Outputs are about 1. cuBLAS may round partial sums of that size to the dtype, too."""
    if parameters.coarse:
        return dict.fromkeys(parameters.fields, _COARSE)
    if not (error := HALF_RTOL.get(parameters.dtype)):
        return {}
    return dict.fromkeys(parameters.fields, Tolerance(error, error))


def _dtypes(parameters: Parameters) -> dict[str, str]:
    return dict.fromkeys(["x", *parameters.fields], parameters.dtype)


def _unless_coarse(coarse: bool) -> str | None:
    return None if coarse else "it rounds many partial sums, so it needs `coarse: true`"


def _unless_int4_fits(rows: int, columns: int, group_size: int, dtype: str) -> str | None:
    if dtype != "bfloat16":
        return "torch's 4-bit kernel is vectorised only for bfloat16"
    if rows % 16 or group_size not in (32, 64, 128, 256) or columns % group_size:
        return "torch's 4-bit kernel needs rows in sixteens, and whole groups of 32, 64, 128 or 256"
    return None


WORKLOAD = Workload(
    description=(
        "Activations times weights of -1, 0 and 1 with a scale for each group. A call multiplies "
        "them by each of several different layers, as a language model does for one token. On a "
        "GPU every arm's call is one CUDA graph."
    ),
    parameters=Parameters,
    check=check,
    gate=Gate(tolerances=_tolerances),
    dtypes=_dtypes,
    constant=["words", "scales"],
    fixture=Deferred(f"{__name__}.reference", "make_fixture"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    size_parameter="rows",
    arms={
        "unpacked": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_unpacked"),
            data="torch",
            description="torch's linear (cuBLAS on a GPU), on weights that are unpacked into the "
            "activations' dtype before the timing.",
        ),
        "onednn": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_onednn"),
            data="torch",
            device="cpu",
            description="The same, with the weights in oneDNN's own layout, as torch.compile "
            "keeps frozen weights.",
        ),
        "int4": Arm(
            "baseline",
            prepare=Deferred(_ARMS, "prepare_int4"),
            data="torch",
            device="cpu",
            skip=_unless_int4_fits,
            description="torch's kernel for 4-bit weights with group scales.",
        ),
        "gemlite": Arm(
            "peer",
            prepare=Deferred(f"{__name__}.peer", "prepare_gemlite"),
            data="torch",
            device="cuda",
            skip=_unless_coarse,
            description="GemLite's 2-bit layer with group scales, and its default tuning.",
        ),
        "fused": Arm(
            "fused",
            prepare=Deferred(_ARMS, "prepare_fused"),
            data="torch",
            sources=Deferred(_ARMS, "kernels"),
            description="spikefuse.ternary.linear.",
        ),
    },
)
