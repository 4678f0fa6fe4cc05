"""Kinds and layouts of arrays, their lifetime, and streams."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from tests.support.dipole import ARRAYS, SHAPE, TRUTH, assert_alike, image_of, stamps

from spikefuse import dipole
from spikefuse.dipole import fitting, fused, placement

NUMBERS = [name for name in ARRAYS if name != "status"]


def moved(given, convert):
    return {name: x if name == "mode" else convert(x) for name, x in given.items()}


def on_host(fits, convert):
    return replace(fits, **{name: convert(getattr(fits, name)) for name in NUMBERS})


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda x: x.repeat(2, -1)[..., ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(x.dtype.newbyteorder()),
    ],
    ids=["transposed", "gaps", "reversed", "big-endian"],
)
def test_the_layout_does_not_matter(fit, dtype, layout):
    given = stamps(2, weighted=True, precision=dtype)
    assert_alike(fit(**moved(given, layout)), fit(**given))


@pytest.mark.parametrize("kind", ["int16", "uint8", "float16", "bool"])
def test_other_numbers_are_fitted_in_float64(kind):
    images = np.abs(10 * image_of()).astype(kind)
    fits = dipole.fit(images, TRUTH.tolist(), device="cpu")
    assert_alike(fits, dipole.fit(images.astype(float), TRUTH, device="cpu"))


def test_inputs_and_earlier_results_are_left_alone(fit):
    given = stamps(2, weighted=True)
    given["images"][~given["mask"]] = np.nan
    copies, first = moved(given, np.copy), fit(**given)
    kept = on_host(first, np.copy)
    fit(**stamps(2, weighted=True, seed=1))
    assert_alike(first, kept)
    np.testing.assert_equal(given, copies)


def test_concurrent_fits_do_not_meet(fit):
    batches = [stamps(2, seed=seed) for seed in range(4)]
    alone = [fit(**given) for given in batches]
    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(pool.map(lambda x: fit(**x), batches), alone, strict=True):
            assert_alike(found, expected)


def test_a_batch_in_parts_gives_the_same_fits(fit, monkeypatch):
    given = stamps(5, weighted=True) | {"variance": 2, "initial": TRUTH + 0.1}
    whole = fit(**given)
    for name in ("CPU_OBSERVATIONS", "GPU_OBSERVATIONS"):
        monkeypatch.setattr(fitting, name, 2 * 357)
    assert_alike(fit(**given), whole, 5e-12)


def test_the_cpu_kernel_depends_on_neither_threads_nor_calls(monkeypatch):
    given = stamps(300, height=5, width=5)
    whole = dipole.fit(**given, device="cpu", threads=1)
    monkeypatch.setattr(fused, "_CPU_OBSERVATIONS", 1)
    assert_alike(dipole.fit(**given, device="cpu", threads=3), whole)


def test_host_tensors_give_host_tensors(fit):
    given = stamps(2, weighted=True)
    tensors = moved(given, torch.tensor)
    tensors["images"].requires_grad_()
    assert_alike(on_host(fit(**tensors), torch.Tensor.numpy), fit(**given))
    assert fit(tensors["images"].bfloat16(), TRUTH).parameters.dtype == torch.float64


@pytest.mark.parametrize("way", [False, "jacobian", True])
def test_cupy_arrays_give_cupy_arrays(gpu, way):
    import cupy

    given = stamps(2, weighted=True, mode="split")
    arrays = moved(given, cupy.asarray) | {"variance": given["variance"]}
    arrays["images"] = arrays["images"].repeat(2, -1)[..., ::2]
    fits = on_host(dipole.fit(**arrays, fused=way), lambda x: x.get())
    assert_alike(fits, dipole.fit(**given, fused=way, device=gpu))
    predicted = dipole.predict(cupy.asarray(TRUTH[None]), SHAPE).get()
    np.testing.assert_allclose(predicted, image_of(), atol=1e-14)
    with pytest.raises(ValueError, match="`images` is on a GPU, but"):
        dipole.fit(**arrays, device="cpu")


def test_kept_results_lock_no_more_memory_than_their_budget(gpu, monkeypatch):
    given = stamps(2)
    monkeypatch.setattr(placement, "_LEAST_LOCKED_BYTES", 8192)  # what 2 x 357 doubles round up to
    monkeypatch.setattr(placement, "_ALL_LOCKED_BYTES", 2 * 8192)
    monkeypatch.setattr(placement, "_locked", type(placement._locked)())
    kept = [dipole.fit(**given, device=gpu).residuals[1:] for _ in range(3)]
    assert placement._locked_bytes() == 2 * 8192
    np.testing.assert_array_equal(kept[0], kept[2])
    assert not np.shares_memory(kept[0], kept[1])
    kept.clear()
    assert placement._locked_bytes() == 0


@pytest.mark.gpu
@pytest.mark.parametrize("way", [False, "jacobian", True])
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_concurrent_fits_wait_for_their_own_streams(library, way):
    import cupy

    def behind_a_stall(given):
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            source = torch.tensor(given["images"], device="cuda")
            images = torch.full_like(source, torch.nan)
            torch.cuda._sleep(10**8)
            images.copy_(source)
            if library == "torch":
                fits = dipole.fit(images, given["initial"], fused=way)
                assert fits.parameters.is_cuda
                return on_host(fits, lambda x: x.cpu().numpy())
            with cupy.cuda.Stream.from_external(stream):
                fits = dipole.fit(cupy.from_dlpack(images), given["initial"], fused=way)
                return on_host(fits, lambda x: x.get())

    batches = [stamps(64, seed=seed) for seed in range(4)]
    alone = [dipole.fit(**given, fused=way, device="cuda") for given in batches]
    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(pool.map(behind_a_stall, batches), alone, strict=True):
            assert_alike(found, expected, 5e-12)
