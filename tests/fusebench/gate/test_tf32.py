import pytest
import torch
import torch.nn.functional as F

import fusebench
from fusebench.gate.tf32 import AsInTf32


def relative_error(operator, *shapes):
    torch.manual_seed(0)
    x, w = (torch.randn(shape, requires_grad=True) for shape in shapes)
    with AsInTf32("cpu") as mode:
        rounded = operator(x, w)
    assert torch.autograd.grad(rounded.sum(), w)[0].any()
    exact = operator(x, w)
    return mode.was_used, ((rounded - exact).norm() / exact.norm()).item()


def test_only_what_the_switches_allow_is_rounded():
    convolution = F.conv2d, (2, 8, 9, 9), (4, 8, 3, 3)
    assert relative_error(*convolution) == (True, pytest.approx(2.9e-4, rel=0.2))
    assert relative_error(torch.matmul, (9, 9), (9, 9)) == (False, 0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert relative_error(*convolution) == (False, 0)


@pytest.mark.gpu
def test_a_stock_convolution_passes_in_another_layout():
    x, w = torch.randn(8, 32, 28, 28, device="cuda"), torch.randn(32, 32, 3, 3, device="cuda")
    candidates = {
        "channels_last": lambda x, w: F.conv2d(x.to(memory_format=torch.channels_last), w),
        "bfloat16": lambda x, w: F.conv2d(x.bfloat16(), w.bfloat16()).float(),
    }
    options = {"rounds": 1, "control": False, "allow_busy_gpu": True, "explain": False}
    table = fusebench.bench(candidates, lambda x, w: F.conv2d(x, w), (x, w), **options).table
    assert list(table.failed_check) == ["", "", "values"], list(table.problem)
