"""The names of a case's arrays, and the statistics of a free-running step."""

from typing import Any

from numpy.typing import NDArray

PATHWAYS = ("recurrent", "lgn", "background")
INPUTS = PATHWAYS[1:]
TRAINED = ("recurrent_weights", "background_weights")
GRADIENTS = ("recurrent_gradient", "background_gradient")
CELLS = (
    *("threshold_mv", "rest_mv", "conductance_ns", "capacitance_pf", "refractory_ms"),
    *("asc_decay_per_ms", "asc_amps_pa"),
)
CONSTANT = (
    *(f"{pathway}_{part}" for pathway in PATHWAYS for part in ("sources", "targets", "types")),
    *("delays_ms", "lgn_weights", "basis", "tau_ms", *CELLS),
)


def statistics(loss: float, rates_hz: NDArray[Any], gradient_rms: NDArray[Any]) -> dict[str, Any]:
    return {"loss": loss, "mean_rate_hz": rates_hz.mean(dtype=float), "gradient_rms": gradient_rms}
