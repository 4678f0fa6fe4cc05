"""Synaptic currents of a sparse spiking network: stock torch against `spikefuse.currents`."""

from fusebench import Arm, Deferred, Gate, Tolerance, Workload
from fusebench.workloads.common.networks import NETWORK_FILES
from fusebench.workloads.common.rounding import HALF_RTOL
from fusebench.workloads.currents.parameters import Parameters, check


def _outputs_in_dtype(parameters: Parameters) -> list[str]:
    """The weights are float32 masters, and so is their gradient."""
    has_gradient = parameters.backward and parameters.form == "recurrent"
    return ["currents", "spike_gradient"] if has_gradient else ["currents"]


def _tolerances(parameters: Parameters) -> dict[str, Tolerance]:
    """The sums are in float32, so 16-bit outputs can meet less than a derived tolerance."""
    if parameters.dtype not in HALF_RTOL:
        return {}
    return dict.fromkeys(
        _outputs_in_dtype(parameters), Tolerance(HALF_RTOL[parameters.dtype], 5e-5)
    )


def _dtypes(parameters: Parameters) -> dict[str, str]:
    inputs = ["spikes", "basis", *(["upstream"] if parameters.backward else [])]
    return dict.fromkeys(inputs + _outputs_in_dtype(parameters), parameters.dtype)


def _unless_float32(parameters: Parameters) -> str | None:
    is_half = parameters.dtype in HALF_RTOL
    return "DPointNet would sum in 16 bits, and the case sums in float32" if is_half else None


WORKLOAD = Workload(
    description=(
        "Synaptic currents of a sparse spiking network, with the spike and weight gradients "
        "where the case includes the backward pass. Every arm reorders its weights once, before "
        "timing, as a training step does once for all its time steps. Every arm runs backward "
        "on the calling thread: autograd's hand-off to a device thread, which training pays once "
        "per sequence, is off."
    ),
    parameters=Parameters,
    file_parameters=NETWORK_FILES,
    check=check,
    gate=Gate(tolerances=_tolerances),
    dtypes=_dtypes,
    constant=["targets", "columns", "types", "weights", "basis"],
    fixture=Deferred(f"{__name__}.fixture", "make_fixture"),
    redraw=Deferred(f"{__name__}.fixture", "redraw"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    arms={
        "gather": Arm(
            "baseline",
            prepare=Deferred(f"{__name__}.stock", "prepare_gather"),
            data="torch",
            description="Event-driven gather and scatter in torch. The dense spike gradient is "
            "one sparse product over distinct (target, type) pairs.",
        ),
        "sparse": Arm(
            "baseline",
            prepare=Deferred(f"{__name__}.stock", "prepare_sparse"),
            data="torch",
            description="torch.sparse throughout (cuSPARSE on a GPU), over distinct "
            "(target, type) pairs.",
        ),
        "per_receptor": Arm(
            "baseline",
            prepare=Deferred(f"{__name__}.stock", "prepare_per_receptor"),
            data="torch",
            description="As gather, but the spike gradient is one sparse product per receptor, "
            "as in the unfused model that defines this workload.",
        ),
        "bmtk": Arm(
            "peer",
            prepare=Deferred(f"{__name__}.peer", "prepare_bmtk"),
            data="torch",
            device="cpu",
            options={"xla": False},
            skip=_unless_float32,
            description="The currents of BMTK's DPointNet in one tf.function, with its own graph "
            "optimizations. With `xla`, XLA compiles the parts of the graph that it can.",
        ),
        "fused": Arm(
            "fused",
            prepare=Deferred(f"{__name__}.fused", "prepare_fused"),
            data="torch",
            description="spikefuse.currents with fused=True and a Shadow of the weights.",
            sources=Deferred(f"{__name__}.fused", "kernels"),
        ),
    },
)
