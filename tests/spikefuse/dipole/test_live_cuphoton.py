"""Against the installed cuPhoton, which needs Python 3.12."""

import numpy as np
import pytest
from tests.support.dipole import SHAPE, TRUTH, assert_alike, changed, image_of, plain, stamps

from spikefuse.dipole import REASONS, Solver

xfit = pytest.importorskip("cuphoton.xfit")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def in_our_words(message):
    cues = "converge", "freedom", "unavailable", "rank", "not finite", "diagonal"
    known = (ours for cue, ours in zip(cues, REASONS[1:], strict=True) if cue in message)
    return next(known, message)


def theirs(images, initial=None, model="gaussian", solver=(), **options):
    config = xfit.LMConfig(**dict(solver))
    return xfit.fit_dipoles(
        images, model=model, initial=initial, backend="numpy", config=config, **options
    )


@pytest.mark.parametrize(
    ("case", "tolerance"),
    [
        ({}, 5e-12),
        ({"weighted": True}, 5e-12),
        ({"precision": "float32"}, 3e-5),
        ({"precision": "float32", "mode": "split", "weighted": True}, 3e-5),
        ({"noise": 0.2}, 1e-7),
        ({"noise": 0.2, "weighted": True}, 1e-7),
        ({"noise": 0.2, "weighted": True, "mode": "split"}, 5e-12),
    ],
    ids=str,
)
def test_all_fields_agree(fit, case, tolerance):
    given = stamps(16, **case)
    assert_alike(fit(**given), theirs(**given), tolerance)


def test_other_weights_and_settings_agree(fit):
    given, weights = stamps(4, noise=0.2, mode="split"), (0.3, 1, 2)
    solver = {"f_tol": 0, "x_tol": 1e-3, "initial_damping": 5, "damping_decrease": 0.6}
    model = xfit.GaussianDipoleModel(SHAPE, split_weights=weights)
    fits = fit(**given, split_weights=weights, solver=Solver(**solver))
    assert_alike(fits, theirs(**given, model=model, solver=solver), 5e-12)


@pytest.mark.parametrize("budget", [8, 9, 10, 18, 19, 44, 45])
def test_finite_differences_agree(budget):
    given = stamps(4, noise=0.2, mode="split") | {"initial": TRUTH + 0.1}
    solver = {"use_finite_difference": True, "max_evaluations": budget}
    assert_alike(plain(**given, solver=Solver(**solver)), theirs(**given, solver=solver), 1e-6)


@pytest.mark.parametrize(
    "given",
    [
        {"images": 0 * image_of()},
        {"images": image_of(), "mask": 0},
        {"images": np.ones((1, 1, 1))},
        {"images": image_of(), "initial": changed(sigma_x=1e-110)},
        {"images": image_of(), "initial": changed(sigma_x=1e-105)},
        {"images": image_of(), "initial": TRUTH, "variance": 1e308},
    ],
)
def test_degenerate_fits_agree_and_give_the_same_reason(fit, given):
    fits, expected = fit(**given), theirs(**given)
    assert_alike(fits, expected, 5e-12)
    assert fits.uncertainty_reason == tuple(map(in_our_words, expected.uncertainty_reason))
