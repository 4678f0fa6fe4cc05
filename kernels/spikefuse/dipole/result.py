"""What a fit returns."""

import enum
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from spikefuse.dipole.model import PARAMETER_NAMES


class Status(enum.IntEnum):
    """As in job.h."""

    ACTIVE = 0
    CONVERGED_F_TOL = 1
    CONVERGED_X_TOL = 2
    CONVERGED_G_TOL = 3
    MAX_EVALUATIONS = 4
    INVALID_RESIDUAL = 5
    SINGULAR = 6
    NO_PROGRESS = 7


STATUSES = tuple(status.name.lower() for status in Status)
REASONS = (
    "",
    "the fit did not converge",
    "there are no degrees of freedom",
    "there is no finite final Jacobian",
    "the final Jacobian has a rank below 8",
    "the covariance is not finite",
    "a variance is negative or not finite",
)


@dataclass(frozen=True, eq=False)
class Fits:
    """Arrays have a row for each stamp. All but `status` are of the images' kind and place."""

    parameters: Any
    standard_errors: Any
    covariance: Any
    residuals: Any
    status: NDArray[np.str_]
    status_code: Any
    converged: Any
    evaluations: Any
    chi_square: Any
    residual_norm: Any
    null_chi_square: Any
    delta_chi_square: Any
    fractional_null_improvement: Any
    valid_pixel_count: Any
    valid_pixel_fraction: Any
    degrees_of_freedom: Any
    reduced_chi_square: Any
    uncertainty_valid: Any
    uncertainty_code: Any
    uncertainty_reason: tuple[str, ...]
    backend: str
    device: str
    dtype: str
    mode: str
    model: ClassVar[str] = "gaussian"
    parameter_names: ClassVar[tuple[str, ...]] = PARAMETER_NAMES

    def __len__(self) -> int:
        return len(self.status)


def in_words(status_code: NDArray[Any], uncertainty_code: NDArray[Any]) -> dict[str, Any]:
    return {
        "status": np.array(STATUSES)[status_code],
        "uncertainty_reason": tuple(np.array(REASONS, object)[uncertainty_code].tolist()),
    }
