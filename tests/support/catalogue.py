"""What the tests of the catalogue's functions share."""

import torch


def drawn(*shape, seed=0, uniform=False):
    generator = torch.Generator().manual_seed(seed)
    return (torch.rand if uniform else torch.randn)(shape, generator=generator)


def scattered(tensor):
    """The same values, with gaps between them and at an address that is not aligned."""
    room = tensor.new_zeros(*tensor.shape, 3)
    room[..., 1] = tensor
    return room[..., 1]


def assert_same(found, expected):
    torch.testing.assert_close(found.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)


def assert_close(found, expected, rtol=1e-5, atol=1e-6):
    torch.testing.assert_close(
        found.cpu().double(), expected.cpu().double(), rtol=rtol, atol=atol, equal_nan=True
    )
