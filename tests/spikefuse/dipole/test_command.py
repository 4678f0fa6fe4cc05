from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet
from tests.support.dipole import TRUTH, changed, image_of, stamps

from spikefuse import dipole
from spikefuse.cli import main
from spikefuse.dipole.files import read_stamps
from spikefuse.io import FileError

GIVEN = {name: x for name, x in stamps(3, weighted=True).items() if name != "mode"}
IMAGES = GIVEN["images"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, file="my stamps.npz", **arrays):
        if arrays:
            np.savez_compressed(file, **arrays)
        status = main(["dipole", file, "--device", "cpu", *arguments])
        return status, "".join(capsys.readouterr())

    return run


def written():
    return parquet.read_table("fits.parquet")


def test_the_table_has_every_field_and_the_stamps_own_columns(run, device):
    ids = 720575940600000001 + np.arange(3)
    own = {"id": ids.astype(">i8"), "band": np.array(["g", "é", "<r>"]), "theta": np.arange(3.0)}
    flags = ("--device", device, "--residuals", "R.NPY")
    status, text = run(*flags, **GIVEN, **own, wcs=np.eye(2))
    assert status == 0 and "3 converged_f_tol" in text and "`wcs` is not used" in text
    fits, table = dipole.fit(**GIVEN, device=device), written().to_pydict()
    assert table["id"] == ids.tolist() and table["band"] == ["g", "é", "<r>"]
    assert table["stamp"] == table["input_theta"] == [0, 1, 2]
    for k, name in enumerate(fits.parameter_names):
        assert table[name] == fits.parameters[:, k].tolist()
        assert table[f"{name}_error"] == fits.standard_errors[:, k].tolist()
    for name in ("status", "evaluations", "chi_square", "valid_pixel_count", "uncertainty_reason"):
        assert table[name] == list(getattr(fits, name))
    np.testing.assert_array_equal(np.reshape(table["covariance"], (3, 8, 8)), fits.covariance)
    np.testing.assert_array_equal(np.load("R.NPY"), fits.residuals)
    assert written().schema.metadata[b"device"].decode() == fits.device


@pytest.mark.parametrize(
    ("arrays", "flags"),
    [
        ({name.title(): x for name, x in GIVEN.items()}, ""),
        ({name: x.astype(">f8", order="F") for name, x in GIVEN.items()}, ""),
        (
            dict(zip(["sci", "p0", "var", "good"], GIVEN.values(), strict=True))
            | {"sky": IMAGES, "header": {"a": 1}},
            "--images SCI --initial p0 --variance var --mask good --ignore sky --ignore header",
        ),
    ],
    ids=["letter case", "as from FITS", "other names"],
)
def test_a_file_as_users_save_it_gives_the_same_table(run, arrays, flags):
    run(**GIVEN)
    clean = written()
    assert run("--overwrite", *flags.split(), **arrays)[0] == 0 and written() == clean


def test_one_unnamed_array_is_the_images_and_its_axes_give_the_mode(run):
    np.savez("split.npz", stamps(2, mode="split")["images"])
    np.save("one.npy", IMAGES[0].astype(np.float32))
    assert "2 stamp(s) in split mode" in run("--split-weights", "1", "0", "1", file="split.npz")[1]
    assert written()["degrees_of_freedom"].to_pylist() == [706, 706]
    assert "1 stamp(s) in difference mode and float32" in run("--overwrite", file="one.npy")[1]


def test_no_column_is_lost_without_a_word(run):
    night = np.arange(3).astype("datetime64[s]")
    own = {"status": [1, 2, 3], "input_status": [4, 5, 6], "night": night, "z": [1j] * 3}
    assert "`z` is not used" in run(**GIVEN, **own)[1]
    table = written().to_pydict()
    assert (table["input_input_status"], table["input_status"]) == ([1, 2, 3], [4, 5, 6])
    assert table["night"] == night.tolist()


def test_one_variance_for_each_stamp_goes_by_stamp(run):
    run(images=IMAGES, initial=GIVEN["initial"], variance=[1, 4, 16])
    expected = (IMAGES**2).sum(axis=(1, 2)) / [1, 4, 16]
    assert written()["null_chi_square"].to_pylist() == pytest.approx(expected)


def test_bright_float32_stamps_get_their_errors(run):
    bright = image_of(changed(amplitude=1e5, x_pos=4, x_neg=-4), dtype="float32")
    assert "without errors" not in run(images=bright, variance=1e6)[1]
    errors = written()["amplitude_error"]
    assert "and float64" in run("--overwrite", "--precision", "float64")[1]
    assert written()["amplitude_error"] == pytest.approx(errors, rel=1e-4)


def test_a_mask_that_may_mark_the_bad_pixels_is_refused_until_that_is_settled(run):
    run(**GIVEN)
    expected = written()["amplitude"]
    status, text = run("--overwrite", **GIVEN | {"mask": ~GIVEN["mask"]})
    assert status == 2 and "`--mask-marks bad`" in text
    assert run("--overwrite", "--mask-marks", "bad")[0] == 0
    assert np.array_equal(written()["amplitude"], expected)
    assert run("--overwrite", "--mask-marks", "good")[0] == 0
    assert np.max(written()["valid_pixel_fraction"].to_numpy()) < 0.2


def test_fits_that_fail_are_rows_and_no_error(run):
    status, text = run("--max-evaluations", "2", images=IMAGES)
    assert status == 0 and "3 max_evaluations\n3 without errors, since the fit did not" in text
    assert np.isnan(written()["amplitude_error"]).all()


@pytest.mark.parametrize(
    ("arrays", "flags", "message"),
    [
        ({"a": IMAGES, "b": IMAGES}, "", "choose with --images among: a, b"),
        ({"images": IMAGES, "masks": IMAGES[0]}, "", "`masks` is shaped as a stamp"),
        ({"images": IMAGES, "Mask": 1, "MASK": 0}, "", "`mask` could be Mask or MASK"),
        ({"images": IMAGES}, "--mask good", "no array `good`"),
        ({"images": TRUTH}, "", "holds no stamp"),
        ({"images": IMAGES[:0]}, "", "no empty axis"),
        ({"images": np.array([IMAGES[0], IMAGES[0, 1:]], object)}, "", "`images`: Object arrays"),
        ({"images": IMAGES[:, :, :3], "variance": np.ones(3)}, "", "by stamp or by column"),
        ({"images": IMAGES * np.nan}, "", "`images` is not finite at [0, 0, 0]"),
        ({"images": IMAGES}, "--split-weights 1 1 1", "--split-weights needs"),
        ({"images": IMAGES}, "--out fits.csv", "--out must end in .parquet"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(run, arrays, flags, message):
    status, text = run(*flags.split(), **arrays)
    assert status == 2 and message in text and text.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["my stamps.npz"]


def test_a_damaged_file_is_refused(run):
    run(**GIVEN)
    whole, random = Path("my stamps.npz").read_bytes(), np.random.default_rng(0)
    directory = whole.index(b"PK\1\2")
    version, flags, method = directory + 6, directory + 8, directory + 10
    for at in (version, flags, method, *random.integers(1000, directory, 10)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]):
            Path("bad.npz").write_bytes(damaged)
            status, text = run("--overwrite", file="bad.npz")
            assert status == 2 and "bad.npz: " in text, at


def test_no_damage_to_the_list_of_arrays_loses_one(tmp_path):
    np.savez(path := tmp_path / "stamps.npz", **GIVEN)
    whole = path.read_bytes()
    for at in range(whole.index(b"PK\1\2"), len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        with suppress(FileError):
            found = read_stamps(path, {}).arguments
            assert all(np.array_equal(found[name], x) for name, x in GIVEN.items()), at


def test_nothing_is_overwritten(run):
    np.save("one.npy", IMAGES)
    Path("fits.parquet").write_text("mine")
    assert "add --overwrite" in run(file="one.npy")[1]
    assert "an input" in run("--overwrite", "--residuals", "one.npy", file="one.npy")[1]
    assert "No such file" in run("--overwrite", file="absent.npz")[1]
    assert Path("fits.parquet").read_text() == "mine"
