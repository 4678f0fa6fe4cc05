import numpy as np
import pytest
import torch
from tests.support.stages import settled

from fusebench import InputError


@pytest.mark.parametrize("reference", [lambda x: x.pow(2), lambda x: torch.exp(x)])
def test_a_reference_in_torch_is_told_that_it_gets_numpy_arrays(tmp_path, reference):
    with pytest.raises(InputError, match=r"gets NumPy arrays.*numpy\.ndarray.*test_runner\.py"):
        settled(tmp_path, lambda: {"x": np.arange(3.0)}, reference)
