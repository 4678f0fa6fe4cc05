"""Stamps with known fits."""

import dataclasses

import numpy as np

from fusebench.workloads.dipole.fixture import make_fixture, true_parameters
from fusebench.workloads.dipole.parameters import Parameters
from spikefuse import dipole

SHAPE = (17, 21)
TRUTH = true_parameters(np.arange(1))[0]
ARRAYS = [
    field.name
    for field in dataclasses.fields(dipole.Fits)
    if field.name not in ("uncertainty_reason", "backend", "device", "dtype", "mode")
]


def stamps(batch, **case):
    """The arguments of `fit`."""
    parameters = Parameters(batch=batch, **case)
    return make_fixture(parameters) | {"mode": parameters.mode}


def changed(**values):
    """The first stamp's true parameters, but for these."""
    named = dict(zip(dipole.PARAMETER_NAMES, TRUTH, strict=True)) | values
    return np.array([*named.values()])


def image_of(parameters=TRUTH, mode="difference", shape=SHAPE, dtype="float64"):
    return dipole.predict(np.array([parameters], dtype), shape, mode)


def plain(*arguments, **keywords):
    return dipole.fit(*arguments, **keywords, fused=False, device="cpu")


def outcome(fits):
    """Of the only stamp."""
    return fits.status_code.item(), fits.evaluations.item(), fits.uncertainty_code.item()


def assert_alike(found, expected, tolerance=0.0, rows=slice(None)):
    """`rows` are those of `found`. Fields that `expected` lacks are left out."""
    for name in filter(lambda name: hasattr(expected, name), ARRAYS):
        values, right = getattr(found, name)[rows], getattr(expected, name)
        if right.dtype.kind == "f":
            np.testing.assert_allclose(
                values, right, tolerance, tolerance, err_msg=name, strict=True
            )
        else:
            np.testing.assert_array_equal(values, right, name, strict=name != "status")
