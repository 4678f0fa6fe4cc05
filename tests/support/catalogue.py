"""What the tests of the catalogue's functions share."""

import torch

from spikefuse import ternary


def drawn(*shape, seed=0, uniform=False):
    generator = torch.Generator().manual_seed(seed)
    return (torch.rand if uniform else torch.randn)(shape, generator=generator)


def scattered(tensor):
    """The same values, with gaps between them and at an address that is not aligned."""
    room = tensor.new_zeros(*tensor.shape, 3)
    room[..., 1] = tensor
    return room[..., 1]


def ternary_matrix(rows, columns, group_size):
    """Its words hold every code, also in the padding."""
    generator = torch.Generator().manual_seed(rows)
    words = torch.randint(-(2**31), 2**31, (rows, -(-columns // 16)), generator=generator)
    scales, column = drawn(rows, -(-columns // group_size)), torch.arange(columns)
    signs = torch.tensor([0, 1, -1, 0])[words[:, column // 16] >> 2 * (column % 16) & 3]
    dense = signs * scales[:, column // group_size].double()
    return ternary.Packed(words.int(), scales, columns, group_size), dense


def exact_cosines(queries, keys):
    queries, keys = queries.cpu().double(), keys.cpu().double()
    norms = [x.square().sum(1).clamp(min=1e-36).sqrt() for x in (queries, keys)]
    return queries @ keys.T / torch.outer(*norms)


def assert_same(found, expected):
    torch.testing.assert_close(found.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)


def assert_close(found, expected, rtol=1e-5, atol=1e-6):
    torch.testing.assert_close(
        found.cpu().double(), expected.cpu().double(), rtol=rtol, atol=atol, equal_nan=True
    )
