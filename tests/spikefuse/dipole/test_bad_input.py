import numpy as np
import pytest
from tests.support.dipole import SHAPE, TRUTH, changed

from spikefuse import dipole, runtime
from spikefuse.dipole import Solver
from spikefuse.errors import InputError

IMAGES = np.ones((2, *SHAPE))


def spoilt(value, at=(1, 2, 3), shape=IMAGES.shape):
    values = np.ones(shape)
    values[at] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": spoilt(np.nan)}, r"`images` is not finite at \[1, 2, 3\]; mask"),
        ({"images": spoilt(np.inf), "mask": spoilt(0, (0, 2, 3))}, r"finite at \[1, 2, 3\]"),
        ({"mask": spoilt(np.nan)}, r"`mask` is not finite at \[1, 2, 3\]"),
        ({"variance": spoilt(0)}, r"`variance` is not finite and positive .* \[1, 2, 3\]"),
        ({"variance": spoilt(np.inf, (4, 5), SHAPE)}, r"`variance` .* at \[0, 4, 5\]"),
        ({"images": IMAGES.astype("f4"), "variance": 1e-80}, "positive in float32"),
    ],
)
def test_a_bad_pixel_is_named(fit, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**{"images": IMAGES} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": IMAGES[0]}, r"it is \[17, 21\] in difference mode"),
        ({"images": IMAGES[:0]}, "no empty axis"),
        ({"images": IMAGES[:, :, :0]}, "no empty axis"),
        ({"images": np.ones((2, 3, 4, 5))}, r"it is \[2, 3, 4, 5\] in difference mode"),
        ({"images": np.ones((2, 2, 4, 5)), "mode": "split"}, "in split mode"),
        ({"images": IMAGES + 0j}, "real numbers, not complex128"),
        ({"images": "stamps.npz"}, "real numbers"),
        ({"images": [[[1, 2], [3]]]}, "`images` is not an array"),
        ({"images": np.ma.masked_invalid(IMAGES)}, "`images` holds a masked array"),
        ({"images": [*np.ma.masked_invalid(IMAGES)]}, "`images` holds a masked array"),
        ({"images": np.broadcast_to(0.0, (1, 3000, 3000))}, "4,194,304 pixels, not 1 of 9,000,000"),
        ({"images": np.broadcast_to(0.0, (10**9, 99, 99))}, r"stamps needs [\d,.]+ GiB"),
        ({"mode": "both"}, "`mode` is `difference` or `split`"),
        ({"mask": np.ones((21, 17))}, r"`mask` is \[21, 17\], which does not broadcast"),
        ({"variance": np.ones((1, 2, *SHAPE))}, "`variance` .* does not broadcast"),
        ({"initial": np.ones((3, 8))}, r"`initial` is \[8\] or \[2, 8\], not \[3, 8\]"),
        ({"initial": [TRUTH, changed(theta=np.nan)]}, r"`initial` is not finite .* \[1, 3\]"),
        ({"initial": changed(sigma_y=0)}, r"width that is not positive .* \[2\]"),
        ({"images": IMAGES.astype("f4"), "initial": changed(amplitude=1e60)}, "in float32"),
        ({"split_weights": (1, -1, 1)}, "`split_weights` is three numbers"),
        ({"split_weights": "equal"}, "`split_weights` is three numbers"),
        ({"fused": "yes"}, '`fused` is True, False, .* or "jacobian'),
        ({"solver": {"f_tol": 1}}, "`solver` must be an instance"),
        ({"threads": 0}, "`threads` is a whole number"),
        ({"device": "gpu"}, "`device` is `auto`, `cpu` or `cuda`"),
        ({"device": None}, "`device` is `auto`, `cpu` or `cuda`"),
        ({"solver": Solver(use_finite_difference=True), "fused": True}, "need fused=False"),
        ({"solver": Solver(use_finite_difference=True), "fused": "jacobian"}, "need fused=False"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        dipole.fit(**{"images": IMAGES, "device": "cpu"} | arguments)


@pytest.mark.parametrize(
    "setting",
    [
        *({"f_tol": -1}, {"x_tol": np.nan}, {"g_tol": "1e-3"}, {"use_finite_difference": 1}),
        *({"max_evaluations": 0}, {"max_evaluations": 2.5}, {"initial_damping": 0}),
        *({"damping_increase": 1}, {"damping_decrease": 2}),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"`{next(iter(setting))}`"):
        Solver(**setting)


@pytest.mark.parametrize(
    ("parameters", "shape", "message"),
    [(TRUTH, SHAPE, "`parameters` is"), ([TRUTH], 17, "`shape` is"), ([TRUTH], (0, 3), "`shape`")],
)
def test_predict_names_a_bad_argument(parameters, shape, message):
    with pytest.raises(InputError, match=message):
        dipole.predict(parameters, shape)


def test_a_width_out_of_range_predicts_nan():
    widths = [changed(sigma_x=width) for width in (0, -1, np.inf)]
    assert np.isnan(dipole.predict(widths, SHAPE)).all()


def test_a_compile_failure_is_a_runtime_error_with_its_cause(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(runtime, "load_cpu", runtime.CpuModule)
    with pytest.raises(RuntimeError, match="no-such-compiler was not found"):
        dipole.fit(IMAGES, device="cpu", fused=True)
