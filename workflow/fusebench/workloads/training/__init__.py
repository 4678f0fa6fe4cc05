"""One training step of a recurrent GLIF3 network: stock torch against `spikefuse.glif`."""

from fusebench import Arm, Deferred, Gate, Tolerance, Workload
from fusebench.workloads.common.networks import NETWORK_FILES
from fusebench.workloads.common.rounding import HALF_RTOL
from fusebench.workloads.training.fields import CONSTANT, GRADIENTS, TRAINED, statistics
from fusebench.workloads.training.parameters import Parameters, check

# For float32, what hundreds of steps of sums allow.
_ERROR = {"float32": 2e-5, **HALF_RTOL}


def _tolerances(parameters: Parameters) -> dict[str, Tolerance]:
    """Voltages are in units of the threshold, and gradients of their own root mean square."""
    error = _ERROR[parameters.dtype]
    return {
        **dict.fromkeys(["loss", "gradient_rms"], Tolerance(error, 0)),
        # It squares the few hundredths by which a voltage passes the threshold.
        "voltage_penalty": Tolerance(max(error, 1e-4), 0),
        "voltage": Tolerance(error, error),
        **dict.fromkeys(GRADIENTS, Tolerance(4 * error, 4 * error)),
    }


def _replicates(parameters: Parameters) -> int:
    """A large case takes long, and varies so little that a few runs give narrow limits."""
    work = parameters.synthetic_size()[1] * parameters.batch * parameters.steps
    return 6 if parameters.network is None and work > 1e10 else 16


def _unless_float32(parameters: Parameters) -> str | None:
    is_half = parameters.dtype in HALF_RTOL
    return "DPointNet would keep the cells' state in 16 bits, not in float32" if is_half else None


def _stock(name: str, description: str) -> Arm:
    return Arm(
        "baseline",
        prepare=Deferred(f"{__name__}.stock", f"prepare_{name}"),
        data="torch",
        options={"recompute": False},
        description=description,
    )


WORKLOAD = Workload(
    description=(
        "One training step of a recurrent network of GLIF3 cells with delays, fixed LGN input and "
        "trained background input: rounding and reordering the weights, every time step forward "
        "and backward, torch's fused Adam and the sign constraint, with loss scaling in float16. "
        "The loss is the squared distance of each cell's rate from a target, plus a small voltage "
        "penalty. Gradients are compared in units of their root mean square."
    ),
    parameters=Parameters,
    file_parameters=NETWORK_FILES,
    check=check,
    gate=Gate(
        "forced",
        forcing=["spike_bits"],
        statistics=statistics,
        tolerances=_tolerances,
        replicates=_replicates,
    ),
    constant=CONSTANT,
    in_place=TRAINED,
    fixture=Deferred(f"{__name__}.fixture", "make_fixture"),
    reference=Deferred(f"{__name__}.reference", "compute_reference"),
    needs=Deferred(f"{__name__}.needs", "needs"),
    arms={
        "eager": _stock(
            "eager",
            "Autograd over the cell in eager torch. Recurrent currents are event-driven, with one "
            "sparse product for the spike gradient; inputs are computed several steps at a time. "
            "The number of active edges varies, which rules out a CUDA graph. With `recompute` it "
            "lists the active edges again instead of keeping them. In float16 it rounds the "
            "weights and the basis, and computes in float32, which spares it the casts.",
        ),
        "compiled": _stock("compiled", "As eager, with the cell under torch.compile."),
        "bmtk": Arm(
            "peer",
            prepare=Deferred(f"{__name__}.peer", "prepare_bmtk"),
            data="torch",
            device="cpu",
            skip=_unless_float32,
            description="BMTK's DPointNet with its own RNN, losses, Adam and sign constraint, in "
            "one tf.function. The gate's forced call uses a subclass of its cell.",
        ),
        "fused": Arm(
            "fused",
            prepare=Deferred(f"{__name__}.fused", "prepare_fused"),
            data="torch",
            options={"recompute": False},
            description="spikefuse.glif.Model with fused=True. With `recompute` it replays most "
            "steps instead of keeping their voltages.",
            sources=Deferred(f"{__name__}.fused", "kernels"),
        ),
    },
)
