"""Ordinary fits, against published values, SciPy, and the array code."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares
from tests.support.dipole import (
    SHAPE,
    TRUTH,
    assert_alike,
    changed,
    image_of,
    outcome,
    plain,
    stamps,
)

from spikefuse import dipole
from spikefuse.dipole import Solver


def test_the_first_public_stamp_has_its_published_fit(fit):
    given = stamps(16)
    fits = fit(**given)
    assert given["images"][0, 8, 10] == pytest.approx(0.8016560722478774, rel=1e-14)
    assert set(fits.status) == {"converged_f_tol"} and set(fits.evaluations) == {5}
    assert fits.null_chi_square[0] == pytest.approx(697.9554455384, abs=1e-10)
    assert fits.chi_square[0] == pytest.approx(1.884e-11, rel=1e-3, abs=0)
    shape = [8.0000408166, 1.7000017173, 2.3000012031, 0.2000023761]
    centres = [1.0999919879, -0.6999948305, -1.3799919879, 0.8999948305]
    assert fits.parameters[0] == pytest.approx(shape + centres, abs=1e-10)
    assert fits.uncertainty_reason == ("",) * 16 and len(fits) == 16
    assert (fits.dtype, fits.mode, fits.model) == ("float64", "difference", "gaussian")
    assert fits.device == {"cpu": "cpu", "cuda": "cuda:0"}[fit.keywords["device"]]


def test_the_public_batch_takes_its_published_evaluations(device):
    fits = dipole.fit(**stamps(4096), device=device)
    assert np.bincount(fits.evaluations).tolist() == [0] * 5 + [1284, 2812]


@pytest.mark.parametrize(
    ("case", "tolerance"),
    [
        ({}, 5e-12),
        ({"precision": "float32"}, 3e-5),
        ({"precision": "float32", "mode": "split", "weighted": True}, 3e-5),
        ({"noise": 0.2}, 1e-7),
        ({"noise": 0.2, "weighted": True}, 1e-7),
        ({"noise": 0.2, "weighted": True, "mode": "split"}, 5e-12),
        ({"height": 5, "width": 6}, 5e-12),
        ({"height": 33, "width": 31}, 5e-12),
        ({"height": 41, "width": 37, "mode": "split"}, 5e-12),
    ],
    ids=str,
)
def test_every_way_gives_the_same_fits(fit, case, tolerance):
    given = stamps(3, **case)
    assert_alike(fit(**given), plain(**given), tolerance)


@pytest.mark.parametrize("has_variance", [False, True])
@pytest.mark.parametrize("mode", ["difference", "split"])
def test_every_field_follows_from_scipys_optimum(fit, mode, has_variance):
    apart, random = changed(x_pos=4, x_neg=-4), np.random.default_rng(1)
    images = image_of(apart, mode)
    images += 0.2 * random.standard_normal(images.shape)
    mask, variance = random.random(images.shape) > 0.2, random.uniform(0.02, 0.06, SHAPE)
    planes = np.array([1, 0.7, 0.2])[:, None, None] if mode == "split" else 1
    weights = mask * planes / np.sqrt(variance if has_variance else 1)
    options = {"mask": mask, "variance": variance if has_variance else None, "mode": mode}
    fits = fit(images, apart, **options, split_weights=(1, 0.7, 0.2), solver=Solver(f_tol=1e-13))

    best = least_squares(
        lambda p: (weights * (image_of(p, mode) - images)).ravel(), apart, "3-point", ftol=1e-14
    )
    chi, null, freedom = 2 * best.cost, ((weights * images) ** 2).sum(), mask.sum() - 8
    covariance = np.linalg.inv(best.jac.T @ best.jac) * (1 if has_variance else chi / freedom)
    expected = {
        "parameters": best.x,
        "residuals": image_of(best.x, mode)[0] - images[0],
        "covariance": covariance,
        "standard_errors": np.sqrt(covariance.diagonal()),
        "chi_square": chi,
        "residual_norm": chi**0.5,
        "null_chi_square": null,
        "delta_chi_square": null - chi,
        "fractional_null_improvement": 1 - chi / null,
        "valid_pixel_count": mask.sum(),
        "valid_pixel_fraction": mask.mean(),
        "degrees_of_freedom": freedom,
        "reduced_chi_square": chi / freedom,
    }
    for name, right in expected.items():
        assert getattr(fits, name)[0] == pytest.approx(right, abs=1e-6 * np.abs(right).max()), name


def test_the_covariance_survives_a_condition_number_whose_square_would_not(fit):
    near = changed(x_neg=TRUTH[4] - 0.1, y_neg=TRUTH[5] + 0.05)
    fits = fit(image_of(near), near, variance=1)
    jacobian = dipole.model.Lobes(near[None], (1, *SHAPE)).jacobian()[0]
    left, values, _ = np.linalg.svd(jacobian, full_matrices=False)
    assert 1e9 < values[0] / values[-1] < 1e12
    errors = np.linalg.norm(left / values, axis=1) * [1, *near[1:3], 1, 1, 1, 1, 1]
    assert fits.standard_errors[0] == pytest.approx(errors, rel=1e-3)


def test_the_rank_drops_where_the_least_singular_value_meets_its_limit(fit):
    shifts = np.geomspace(0.1, 1.5, 24)  # as the lobes meet, they trade off against the amplitude
    centres = [{"x_pos": x, "x_neg": -x, "y_pos": 0, "y_neg": 0} for x in shifts]
    starts = np.array([changed(**x) for x in centres])
    starts[:, 0] *= 8 / np.abs(dipole.predict(starts, SHAPE)).max(axis=(1, 2))
    starts = starts.astype(np.float32)
    fits = fit(dipole.predict(starts, SHAPE), starts, variance=1)
    condition = np.linalg.cond(dipole.model.Lobes(starts.astype(float), (1, *SHAPE)).jacobian())
    full = condition < 1 / (357 * np.finfo(np.float32).eps)
    assert 4 < full.sum() < 20 and fits.converged.all()
    assert fits.uncertainty_code.tolist() == np.where(full, 0, 4).tolist()


def test_the_default_start_takes_the_first_weighted_extremes(fit):
    images, variance = np.zeros((1, 9, 80)), np.ones((9, 80))
    images[0, 0, 0], images[0, 1, 1], images[0, 2, 70], images[0, 3, 5] = 9, 7, 4, 4
    images[0, 4, 33], images[0, 4, 34], variance[1, 1] = -2, -2, 100
    mask = images[0] != 9
    start = fit(images, mask=mask, variance=variance, solver=Solver(max_evaluations=1)).parameters
    assert start[0] == pytest.approx([7, 9 / 8, 9 / 8, 0, 30.5, -2, -6.5, 0], abs=1e-15)


def test_the_default_start_of_split_mode_reads_the_last_two_planes(fit):
    images = np.zeros((1, 3, 5, 5))
    images[0, 0, 2, 2], images[0, 1, 0, 1], images[0, 2, 4, 3], images[0, 2, 0, 0] = 9, 2, 3, -8
    start = fit(images, mode="split", solver=Solver(max_evaluations=1)).parameters
    assert start[0].tolist() == [3, 1, 1, 0, -1, -2, 1, 2]


@pytest.mark.parametrize(("given", "wrapped"), [(2, 2 - np.pi), (-8, 3 * np.pi - 8), (0.5, 0.5)])
def test_theta_is_wrapped(fit, given, wrapped):
    start = changed(theta=given)
    assert fit(image_of(start), start).parameters[0, 3] == pytest.approx(wrapped, abs=1e-14)


def test_masks_broadcast_by_stamp_before_they_do_by_plane(fit):
    def counts(batch, shape):
        mask = np.ones(shape)
        mask[0] = 0
        return fit(np.zeros((batch, 3, 4, 5)), mask=mask, mode="split").valid_pixel_count.tolist()

    assert counts(3, (3, 4, 5)) == [0, 60, 60]
    assert counts(2, (3, 4, 5)) == counts(2, (3, 1, 1)) == [40, 40]
    assert counts(2, (2, 1, 1, 1)) == [0, 60]
    assert counts(1, (4, 5)) == [45] and counts(1, 5) == [48]


def test_a_plane_without_weight_is_valid_but_gives_no_freedom(fit):
    fits = fit(image_of(mode="split"), TRUTH, mode="split", split_weights=(0, 1, 1))
    assert (fits.valid_pixel_count[0], fits.degrees_of_freedom[0]) == (3 * 357, 2 * 357 - 8)


def test_masked_pixels_may_hold_anything(fit):
    given = stamps(2, noise=0.2, weighted=True, mode="split")
    masked = ~given["mask"]
    given["images"][masked] = 0
    zeros = fit(**given)
    given["images"][masked] = np.resize([np.nan, np.inf, -np.inf], masked.sum())
    given["variance"][masked] = np.resize([np.nan, 0, -1, np.inf], masked.sum())
    assert_alike(fit(**given), zeros)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (3,)]), st.integers(1, 4))
def test_first_steps_agree_on_any_shape(kernel_device, height, width, planes, budget):
    random = np.random.default_rng([height, width])
    images = random.standard_normal((2, *planes, height, width))
    options = {
        "mode": "split" if planes else "difference",
        "mask": random.random(images.shape) > 0.3,
        "solver": Solver(max_evaluations=budget, initial_damping=10),
    }
    fits = dipole.fit(images, changed(), **options, device=kernel_device)
    assert_alike(fits, plain(images, changed(), **options), 1e-9)


def test_finite_differences_reach_the_same_fit_and_are_charged(kernel_device):
    def fitted(budget):
        solver = Solver(use_finite_difference=True, max_evaluations=budget)
        return dipole.fit(**stamps(1), solver=solver, fused=False, device=kernel_device)

    assert outcome(fitted(1800)) == (1, 1 + 4 * 9 + 8, 0) and outcome(fitted(44)) == (1, 37, 3)
    assert fitted(1800).parameters == pytest.approx(plain(**stamps(1)).parameters, abs=1e-6)
    spent = [outcome(fitted(budget)) for budget in (8, 9, 10, 17, 18, 19)]
    assert spent == [(4, evaluations, 1) for evaluations in (1, 9, 10, 10, 18, 19)]


@pytest.mark.parametrize("unit", [1e-15, 1e-4, 1e-3, 0.1, 3e3, 1e15])
def test_a_noise_free_fit_finds_the_truth_in_any_unit(fit, dtype, unit):
    fits = fit((unit * image_of()).astype(dtype))
    assert fits.converged.all() and fits.uncertainty_valid.all()
    assert fits.parameters[0] / [unit, *[1] * 7] == pytest.approx(TRUTH, abs=1e-3)


@pytest.mark.parametrize("unit", [1e-30, 1e-3, 1e30])
@pytest.mark.parametrize("case", [{}, {"weighted": True}, {"mode": "split"}], ids=str)
def test_every_field_scales_with_the_unit(fit, case, unit):
    given = stamps(3, noise=0.2, **case) | {"initial": TRUTH}
    by_parameter = np.array([unit, *[1] * 7])
    factors = {"images": unit, "variance": unit**2, "initial": by_parameter}
    found = fit(**given | {name: x * given[name] for name, x in factors.items() if name in given})
    expected, residual = fit(**given), 1 if "variance" in given else unit
    for name, factor in {
        **dict.fromkeys(["parameters", "standard_errors"], by_parameter),
        **dict.fromkeys(["chi_square", "null_chi_square", "delta_chi_square"], residual**2),
        **{"reduced_chi_square": residual**2, "residual_norm": residual, "residuals": unit},
        **{"covariance": np.outer(by_parameter, by_parameter), "fractional_null_improvement": 1},
    }.items():
        values = getattr(found, name) / factor
        np.testing.assert_allclose(values, getattr(expected, name), 1e-5, 1e-6, err_msg=name)


def test_noisy_fits_in_float32_are_as_good_as_in_float64(fit):
    image = image_of([8, 1.5, 1.8, 0.2, 2, 0.3, -2, -0.3], shape=(41, 41))
    images = (image + np.random.default_rng(0).normal(0, 0.2, (6, 41, 41))).astype(np.float32)
    found, best = fit(images, variance=0.04), plain(images.astype(float), variance=0.04)
    assert found.converged.all() and (found.chi_square - best.chi_square < 0.1).all()


def test_a_variance_may_lie_beyond_the_type_of_the_images(fit):
    image = image_of(dtype="float32")
    errors = fit(image * np.float32(1e-23), variance=4e-48).standard_errors
    assert errors[0, 1:] == pytest.approx(fit(image, variance=0.04).standard_errors[0, 1:], 0.01)
