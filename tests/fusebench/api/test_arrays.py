import ast
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from fusebench import InputError
from fusebench.api.arrays import by_name, converted, difference, differs, is_continuous, to_host
from fusebench.api.blocks import BLOCK
from fusebench.api.stored import Stored, compress, save_arrays
from fusebench.measure.worker.buffers import placer

NUMERIC = hnp.floating_dtypes() | hnp.integer_dtypes() | hnp.boolean_dtypes()
ARRAYS = hnp.arrays(NUMERIC, hnp.array_shapes(min_dims=0, min_side=0))


@given(st.dictionaries(st.text(max_size=5), ARRAYS, max_size=3), st.booleans())
def test_arrays_of_any_name_and_shape_come_back(tmp_path_factory, arrays, packed):
    folder = tmp_path_factory.mktemp("arrays")
    save_arrays(folder, arrays)
    for file in list(folder.glob("*.npy")) if packed else []:
        compress(file)
    np.testing.assert_equal(dict(Stored(folder)), arrays)


def test_dtypes_that_numpy_lacks_are_remembered_and_numbers_stay_numbers(tmp_path):
    save_arrays(tmp_path, {"x": torch.tensor([1.5], dtype=torch.bfloat16), "n": 3, "s": "text"})
    stored = Stored(tmp_path)
    copies = stored.copies("float64")
    assert stored.dtypes["x"] == "bfloat16" and copies["x"].dtype == np.float64
    assert (copies["x"][0], copies["n"], copies["s"]) == (1.5, 3, "text")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e5m2"])
def test_rounding_is_torchs(dtype):
    values = np.random.default_rng(0).standard_normal(100_000, np.float32)
    values[:3] = np.nan, np.inf, -np.inf
    expected = torch.tensor(values).to(getattr(torch, dtype)).float().numpy()
    assert np.array_equal(converted(values, dtype), expected, equal_nan=True)


@pytest.mark.parametrize("data", ["numpy", "torch", "cupy"])
def test_an_input_keeps_its_order_of_axes(tmp_path, device, data):
    channels_last = np.arange(120, dtype=np.float32).reshape(2, 4, 5, 3).transpose(0, 3, 1, 2)
    save_arrays(tmp_path, {"x": channels_last})
    placed = placer(data, device)(Stored(tmp_path)["x"], "float32")
    strides = tuple(4 * x for x in placed.stride()) if data == "torch" else placed.strides
    assert strides == channels_last.strides and np.array_equal(to_host(placed), channels_last)


def test_every_form_of_result_has_names():
    x = np.ones(1)
    results = [x, (1.0, 2), {"y": x}, namedtuple("Pair", "a b")(x, x)]
    names = [["output"], ["output_0", "output_1"], ["y"], ["output_0", "output_1"]]
    assert [list(by_name(result)) for result in results] == names
    with pytest.raises(InputError, match="returned None"):
        by_name(None)


def test_only_what_shrinks_is_compressed(tmp_path):
    arrays = {"dense": np.random.default_rng(0).normal(size=400_000), "sparse": np.zeros(400_000)}
    save_arrays(tmp_path, arrays)
    for file in list(tmp_path.glob("*.npy")):
        compress(file)
    assert sorted(x.name for x in tmp_path.glob("*.npy*")) == ["0.npy", "1.npy.lz4"]
    assert all(np.array_equal(Stored(tmp_path)[name], x) for name, x in arrays.items())


@given(ARRAYS, st.data())
def test_arrays_differ_by_their_values_alone(one, data):
    other = data.draw(st.just(one) | hnp.arrays(NUMERIC, one.shape))
    other = np.array(other, order=data.draw(st.sampled_from("CF")))
    with np.errstate(all="ignore"):
        equal = ((one == other) | ((one != one) & (other != other))).all()
        assert differs(one, other) != equal


@pytest.mark.parametrize("place", [0, BLOCK - 1, BLOCK, 2 * BLOCK])
def test_a_single_value_counts_wherever_it_lies(place):
    spikes = (np.arange(2 * BLOCK + 1) % 2).astype(np.float32)
    changed = spikes.copy()
    changed[place] = 0.5
    assert differs(changed, spikes) and not differs(spikes.copy(), spikes)
    assert is_continuous(changed) and not is_continuous(spikes)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_an_array_of_cupy_keeps_the_order_of_its_axes(order):
    class LikeCupy(np.ndarray):
        __cuda_array_interface__ = None

        def get(self):
            return np.array(self, order="C")

    given = np.arange(24.0).reshape(2, 3, 4).transpose(order)
    found = to_host(given.view(LikeCupy))
    assert found.strides == given.strides and (found == given).all()


@pytest.mark.parametrize(
    ("change", "is_shared"),
    [
        (np.copy, True),
        (lambda x: np.where(x == 0, -x, x), False),
        (lambda x: x.view(np.int32), False),
        (lambda x: x.reshape(-1), False),
        (np.asfortranarray, False),
    ],
)
def test_only_the_same_bits_share_a_file(tmp_path, change, is_shared):
    first = np.arange(2 * BLOCK, dtype=np.float32).reshape(2, -1)
    save_arrays(tmp_path / "a", {"x": first})
    save_arrays(tmp_path / "b", {"x": change(first), "more": first}, like=tmp_path / "a")
    assert (tmp_path / "a/0.npy").samefile(tmp_path / "b/0.npy") == is_shared
    assert Stored(tmp_path / "b")["x"].tobytes() == change(first).tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64, torch.bool])
def test_a_large_tensor_is_linked_to_the_same_bits_and_to_no_others(tmp_path, dtype):
    values = (torch.randn(4097, 4099, device="cuda") > 0).to(dtype)
    other = values.clone()
    other[-1, -1] = values[-1, -1] == 0
    save_arrays(tmp_path / "first", {"y": values})
    first = Stored(tmp_path / "first")
    for name, x in {"same": values.clone(), "other": other}.items():
        save_arrays(tmp_path / name, {"y": x}, like=tmp_path / "first")
        saved = Stored(tmp_path / name)
        assert torch.tensor(saved["y"], device="cuda").to(dtype).equal(x)
        assert (saved.identity("y") == first.identity("y")) == (name == "same")
        assert ("first at [4096, 4098]" in difference(x, first["y"])) == (name == "other")


def test_threads_parse_one_header_at_a_time(tmp_path, monkeypatch):
    save_arrays(tmp_path, {"x": np.arange(5)})
    parse, inside, most = ast.literal_eval, [], []

    def slowly(text):
        inside.append(text)
        time.sleep(0.005)
        most.append(len(inside))
        return parse(inside.pop())

    monkeypatch.setattr(ast, "literal_eval", slowly)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: Stored(tmp_path)["x"].sum(), range(8))) == {10}
    assert max(most) == 1
