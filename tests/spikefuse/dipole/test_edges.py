"""Each way in which a fit can stop. An outcome is status, evaluations and reason."""

import numpy as np
import pytest
from tests.support.dipole import SHAPE, TRUTH, assert_alike, changed, image_of, outcome, stamps

from spikefuse import dipole
from spikefuse.dipole import Solver
from spikefuse.dipole.iteration import _solved

NEVER_CLOSE = {"f_tol": 0, "x_tol": 0, "g_tol": 0}
HUGE = {"float64": 1e200, "float32": 1e25}
WIDE = {"float64": 1e103, "float32": 1e13}
NARROW = {"float64": 1e-110, "float32": 1e-16}


def coinciding(dtype):
    return changed(amplitude=HUGE[dtype], x_neg=TRUTH[4], y_neg=TRUTH[5])


def test_an_empty_image_has_no_rank(fit, dtype):
    fits = fit(np.zeros((1, *SHAPE), dtype))
    assert outcome(fits) == (3, 1, 4) and "rank" in fits.uncertainty_reason[0]
    assert np.isnan(fits.covariance).all() and np.isnan(fits.standard_errors).all()
    assert np.isnan(fits.fractional_null_improvement[0]) and fits.delta_chi_square[0] == 0


def test_a_masked_image_has_no_freedom(fit, dtype):
    fits = fit(image_of(dtype=dtype), mask=0)
    assert outcome(fits) == (3, 1, 2) and fits.degrees_of_freedom[0] == -8
    assert np.isnan(fits.reduced_chi_square[0]) and fits.parameters[0, 0] == 0


def test_a_start_at_the_solution_takes_no_step(fit, dtype):
    assert outcome(fit(image_of(dtype=dtype), TRUTH)) == (3, 1, 0)


@pytest.mark.parametrize("budget", [1, 2, 3])
def test_the_budget_is_kept(fit, dtype, budget):
    fits = fit(image_of(dtype=dtype), solver=Solver(max_evaluations=budget))
    assert outcome(fits) == (4, budget, 1) and not fits.converged[0]


def test_a_short_step_converges(fit):
    assert outcome(fit(**stamps(1), solver=Solver(x_tol=10))) == (2, 2, 0)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_trial_with_a_width_out_of_range_is_rejected(fit, dtype, sign):
    """A faint start against an image that is wider, or narrower, asks for ln sigma of ±1000s."""
    start = changed(amplitude=1e-6, x_pos=4, x_neg=-4)
    image = image_of(start * [1e8, *[1.5**sign] * 2, 1, 1, 1, 1, 1], dtype=dtype)
    before, after = (fit(image, start, solver=Solver(max_evaluations=n)) for n in (1, 2))
    assert outcome(after) == (4, 2, 1)
    np.testing.assert_array_equal(after.parameters, before.parameters)
    np.testing.assert_array_equal(after.residuals, before.residuals)
    # Only a trial that is not finite turns giving up into status 5.
    assert outcome(fit(image, start, solver=Solver(damping_increase=1e30))) == (5, 2, 1)


def test_rejections_end_at_the_damping_limit_or_after_32(fit):
    def rejected(**damping):  # every step is too short to change a parameter
        return outcome(fit(image_of(), TRUTH + 1e-9, solver=Solver(**NEVER_CLOSE, **damping)))

    assert rejected(initial_damping=1e13) == (7, 4, 1)
    assert rejected(initial_damping=1e13, damping_increase=1.01) == (7, 33, 1)


def test_a_width_whose_cube_overflows_is_frozen(fit, dtype):
    start = changed(sigma_x=WIDE[dtype], theta=0)
    image = image_of(start, dtype=dtype)
    before, after = (fit(image, start * 1.01, solver=Solver(max_evaluations=n)) for n in (1, 99))
    assert after.parameters[0, 1] == before.parameters[0, 1]
    assert after.chi_square[0] < before.chi_square[0] / 100 and after.uncertainty_code[0] == 4


@pytest.mark.parametrize("mask", [1, 0])
def test_a_width_whose_cube_underflows_is_invalid(fit, dtype, mask):
    fits = fit(image_of(dtype=dtype), changed(sigma_x=NARROW[dtype]), mask=mask)
    assert outcome(fits) == (5, 1, 1)


def test_a_start_whose_residuals_overflow_is_invalid(fit, dtype):
    start = changed(amplitude=np.finfo(dtype).max / 2)
    fits = fit(image_of(dtype=dtype), start, variance=1e-6)
    assert outcome(fits) == (5, 1, 1) and np.isnan(fits.delta_chi_square[0])


@pytest.mark.parametrize(("scale", "expected"), [(0, (3, 1, 4)), (1, (6, 1, 1))])
def test_a_normal_matrix_that_overflows_is_singular_unless_the_fit_is_exact(
    fit, dtype, scale, expected
):
    image = image_of(dtype=dtype) * scale
    assert outcome(fit(image, coinciding(dtype))) == expected


def test_an_image_whose_squares_would_overflow_is_fitted(fit, dtype):
    unit = HUGE[dtype]
    start = changed(amplitude=unit * 7)
    fits = fit(image_of(dtype=dtype) * unit, start)
    assert fits.converged.all() and fits.uncertainty_valid.all()
    assert fits.parameters[0] / [unit, *[1] * 7] == pytest.approx(TRUTH, abs=1e-2)


def test_a_last_step_can_leave_no_finite_jacobian(fit):
    lobes = dipole.model.Lobes(TRUTH[None], (1, *SHAPE))
    image = lobes.prediction() - 300 * lobes.jacobian()[:, 1]  # one step takes ln sigma_x there
    solver = Solver(f_tol=1, initial_damping=1e-15)
    assert outcome(fit(image.reshape(1, *SHAPE), TRUTH, solver=solver)) == (1, 2, 3)


def test_a_covariance_can_overflow(fit):
    assert outcome(fit(image_of(), TRUTH, variance=1e308)) == (3, 1, 5)


def test_no_stamp_changes_another(fit, dtype):
    good = stamps(3, precision=dtype)
    starts = [coinciding(dtype), changed(sigma_x=NARROW[dtype]), TRUTH, changed(amplitude=0)]
    initial = np.insert(np.array(starts, dtype), [0, 2, 4], good["initial"], axis=0)
    images = np.insert(image_of(dtype=dtype).repeat(4, 0), [0, 2, 4], good["images"], axis=0)
    mixed = fit(images, initial)
    assert mixed.status_code[[1, 2, 4]].tolist() == [6, 5, 3]
    # cuBLAS and NumPy's vector loops may round by the size of a batch.
    tolerance = 0 if fit.keywords["fused"] is True else {"float64": 5e-12, "float32": 3e-5}[dtype]
    assert_alike(mixed, fit(**good), tolerance, rows=[0, 3, 6])


def test_one_singular_system_spoils_no_other():
    matrices = np.array([np.eye(8) * scale for scale in (1, 2, 0, 4, 0)])
    solutions = _solved(matrices, np.ones((5, 8)))
    np.testing.assert_array_equal(solutions[:, 0], [1, 0.5, np.nan, 0.25, np.nan])


def test_every_status_and_reason_has_its_words():
    assert (
        *("active", "converged_f_tol", "converged_x_tol", "converged_g_tol", "max_evaluations"),
        *("invalid_residual", "singular", "no_progress"),
    ) == dipole.STATUSES
    assert len(set(dipole.REASONS)) == 7 and dipole.REASONS[0] == ""
