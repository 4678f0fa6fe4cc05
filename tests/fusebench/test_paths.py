import os

from hypothesis import given
from hypothesis import strategies as st

from fusebench.paths import real_paths

PARTS = ["folder", "file", "to_folder", "to_file", "to_nothing", "absent", "..", ".", ""]


def test_real_paths_are_those_of_the_standard_library(tmp_path):
    for parent in (tmp_path, tmp_path / "folder"):
        (parent / "folder").mkdir()
        (parent / "file").touch()
        for name in ("folder", "file", "nothing"):
            (parent / f"to_{name}").symlink_to(tmp_path / "folder" / name)
    real_path = real_paths()

    @given(
        st.sampled_from([str(tmp_path), ""]),
        st.lists(st.sampled_from(PARTS), min_size=1, max_size=4),
    )
    def agree(start, parts):
        name = "/".join([start, *parts])
        assert real_path(name) == os.path.realpath(name)

    agree()
