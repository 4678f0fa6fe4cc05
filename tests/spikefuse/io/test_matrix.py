from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from spikefuse.io import NetworkFileError, read_matrix

FLYWIRE = Path(__file__).parents[4] / "shared/data/networks/flywire/left_synaptic_matrix.npz"
MATRIX = np.array([[0, 5, 0], [0, 0, 7], [2, 3, 0]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my network.npz"


def edges(network):
    return list(zip(network.sources, network.targets, network.weights, strict=True))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "dia"])
def test_every_way_to_save_gives_the_same_network(path, layout, kind, dtype, compressed):
    sparse.save_npz(path, kind(MATRIX.astype(dtype)).asformat(layout), compressed)
    assert edges(read_matrix(path)) == [(2, 0, 2), (0, 1, 5), (2, 1, 3), (1, 2, 7)]


def test_repeats_add_without_wrapping_and_zeros_are_dropped(path):
    counts = np.array([200, 200, 0], np.uint8)
    sparse.save_npz(path, sparse.coo_array((counts, ([0, 0, 1], [1, 1, 0])), shape=(2, 2)))
    assert edges(read_matrix(path)) == [(0, 1, 400)]


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("pre,post\n1,2\n"), "not a matrix written by"),
        (lambda path: np.savez(path, weights=MATRIX), "not a matrix written by"),
        (lambda path: sparse.save_npz(path, sparse.coo_array(MATRIX[:2])), "square"),
        (lambda path: sparse.save_npz(path, sparse.coo_array(MATRIX * 1j)), "real numbers"),
        (lambda path: sparse.save_npz(path, sparse.coo_array(MATRIX * np.nan)), "NaN"),
        (lambda path: sparse.save_npz(path, sparse.coo_array((10**9, 10**9))), "the limits are"),
        (
            lambda path: np.savez(
                path, format="csr", shape=(2, 2), data=[1], indices=[9], indptr=[0, 1, 1]
            ),
            "indices must be < 2",
        ),
    ],
)
def test_a_bad_file_is_named_with_the_cause(path, write, cause):
    write(path)
    with pytest.raises(NetworkFileError, match=f"my network.npz: .*{cause}"):
        read_matrix(path)


def test_a_file_cut_short_anywhere_is_refused(path):
    sparse.save_npz(path, sparse.coo_array(MATRIX))
    whole = path.read_bytes()
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(NetworkFileError):
            read_matrix(path)


@pytest.mark.skipif(not FLYWIRE.exists(), reason="the FlyWire matrix is not beside this checkout")
def test_the_flywire_hemisphere_has_its_published_counts():
    network = read_matrix(FLYWIRE)
    assert (network.neurons, len(network.weights)) == (66_778, 1_078_438)
    assert network.weights.sum() == 13_166_722
    assert np.bincount(network.sources).max() == 2_741


@pytest.mark.parametrize("kind", ["lil", 3])
def test_an_unknown_format_is_a_file_error(path, kind):
    np.savez(path, format=kind, shape=[1, 1], data=[1])
    with pytest.raises(NetworkFileError, match="not a matrix written by"):
        read_matrix(path)
