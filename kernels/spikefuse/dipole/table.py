"""Fits as a table."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np
import pyarrow as pa

from spikefuse.dipole.model import PARAMETER_NAMES
from spikefuse.dipole.result import Fits

_ERRORS = [f"{name}_error" for name in PARAMETER_NAMES]
_OF_THE_CALL = ("backend", "device", "dtype", "mode")
_ELSEWHERE = ("parameters", "standard_errors", "covariance", "residuals", *_OF_THE_CALL)
_SCALARS = [field.name for field in fields(Fits) if field.name not in _ELSEWHERE]
COLUMNS = {"stamp", *PARAMETER_NAMES, *_ERRORS, *_SCALARS, "covariance"}


def table_of(fits: Fits, columns: Mapping[str, pa.Array]) -> pa.Table:
    """For results on the host."""
    return pa.table(
        {
            "stamp": np.arange(len(fits)),
            **columns,
            **dict(zip(PARAMETER_NAMES, fits.parameters.T, strict=True)),
            **dict(zip(_ERRORS, fits.standard_errors.T, strict=True)),
            **{name: pa.array(getattr(fits, name)) for name in _SCALARS},
            "covariance": pa.FixedSizeListArray.from_arrays(fits.covariance.ravel(), 64),
        },
        metadata={name: getattr(fits, name) for name in (*_OF_THE_CALL, "model")},
    )
