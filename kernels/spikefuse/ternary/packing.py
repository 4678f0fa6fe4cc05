"""Two bits for each weight, low bits first: 0 is 0, 1 is +1, 2 is -1, and 3 is read as 0."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from spikefuse.arguments import require_integer
from spikefuse.errors import InputError
from spikefuse.tensors import FLOAT32, FLOATS, dense, require_tensor

_MOST = 2**31 - 1024  # the kernels count rows and columns in 32 bits, and may overshoot
_REALS = (*FLOATS, torch.float64)
_SIGNED = (*_REALS, torch.int8, torch.int16, torch.int32, torch.int64)


@dataclass(frozen=True, eq=False)
class Packed:
    """A matrix whose weight [m, k] is scales[m, k // group_size] times -1, 0 or 1."""

    words: Tensor  # int32 or uint32 [rows, ceil(columns / 16)]
    scales: Tensor  # float32 [rows, ceil(columns / group_size)]
    columns: int
    group_size: int = 128

    def __post_init__(self) -> None:
        columns = require_integer("columns", self.columns, 0, _MOST)
        size = require_integer("group_size", self.group_size, 1, _MOST)
        require_tensor(
            "words", self.words, (torch.int32, torch.uint32), ("rows", -(-columns // 16))
        )
        shape = (require_integer("rows", len(self.words), 0, _MOST), -(-columns // size))
        require_tensor("scales", self.scales, FLOAT32, shape, self.words.device)
        words, scales = dense(self.words.view(torch.int32)), dense(self.scales)
        vars(self).update(words=words, scales=scales, columns=columns, group_size=size)

    @property
    def rows(self) -> int:
        return self.words.shape[0]

    def to(self, device: torch.device | str) -> "Packed":
        return replace(self, words=self.words.to(device), scales=self.scales.to(device))

    def signs(self) -> Tensor:
        """int8 [rows, columns] of -1, 0 and 1."""
        return _decoded(self.words, 16)[:, : self.columns]

    def unpacked(self) -> Tensor:
        """The float32 matrix."""
        groups = torch.arange(self.columns, device=self.words.device) // self.group_size
        return self.signs() * self.scales[:, groups]


def pack(signs: Tensor, scales: Tensor | None = None, group_size: int = 128) -> Packed:
    """From a matrix of -1, 0 and 1. Without `scales`, each is 1."""
    require_tensor("signs", signs, _SIGNED, ("rows", "columns"))
    rows, columns = signs.shape
    if scales is None:
        groups = -(-columns // require_integer("group_size", group_size, 1, _MOST))
        scales = signs.new_ones(rows, groups, dtype=torch.float32)
    return Packed(_encoded(signs, 16, torch.int32), scales, columns, group_size)


def quantise(weights: Tensor, group_size: int = 128) -> Packed:
    """A group's scale is its largest magnitude, or 1 if that is 0. Up to half of it becomes 0."""
    require_tensor("weights", weights, _REALS, ("rows", "columns"), differentiable=True)
    weights, (rows, columns) = weights.detach().float(), weights.shape
    size = min(require_integer("group_size", group_size, 1, _MOST), max(columns, 1))
    if not weights.isfinite().all():
        raise InputError(
            f"`weights` must be finite in float32; {_first(weights, ~weights.isfinite())}"
        )
    groups = pad(weights, (0, -columns % size)).view(rows, -(-columns // size), size)
    largest = groups.abs().amax(2, keepdim=True)
    signs = (groups.sign() * (2 * groups.abs() > largest)).flatten(1)[:, :columns]
    return pack(signs, torch.where(largest > 0, largest, 1).squeeze(2), group_size)


def pack_bytes(signs: Tensor) -> Tensor:
    """n values of -1, 0 and 1 as ceil(n / 4) of uint8."""
    require_tensor("signs", signs, _SIGNED, ("values",))
    return _encoded(signs, 4, torch.uint8)


def unpack_bytes(data: Tensor, count: int) -> Tensor:
    """The `count` values of `pack_bytes`, as int8."""
    count = require_integer("count", count, 0, 2**62)
    require_tensor("data", data, (torch.uint8,), (-(-count // 4),))
    return _decoded(data, 4)[:count]


def _encoded(signs: Tensor, per_unit: int, unit: torch.dtype) -> Tensor:
    if (wrong := (signs != 0) & (signs.abs() != 1)).any():
        raise InputError(f"`signs` must hold only -1, 0 and 1; {_first(signs, wrong)}")
    codes = pad(signs.to(torch.int8) % 3, (0, -signs.shape[-1] % per_unit))
    units = codes.new_zeros(*codes.shape[:-1], codes.shape[-1] // per_unit, dtype=unit)
    for place in range(per_unit):
        units |= codes[..., place::per_unit].to(unit) << 2 * place
    return units


def _decoded(units: Tensor, per_unit: int) -> Tensor:
    shifts = 2 * torch.arange(per_unit, dtype=units.dtype, device=units.device)
    codes = (units[..., None] >> shifts & 3).to(torch.int8).flatten(-2)
    return (codes & 1) - (codes >> 1)


def _first(values: Tensor, wrong: Tensor) -> str:
    place = [int(i) for i in torch.unravel_index(wrong.flatten().byte().argmax(), wrong.shape)]
    return f"{place} is {values[tuple(place)].item():g}"
