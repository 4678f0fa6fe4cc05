"""The coefficients of one time step, with voltage in units of threshold minus rest."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spikefuse.errors import InputError
from spikefuse.glif.network import Network
from spikefuse.glif.options import Options, in_steps
from spikefuse.stepping.clock import MAX_REFRACTORY_STEPS


@dataclass(frozen=True)
class Constants:
    options: Options
    leak: Tensor  # [neurons]: the share of the voltage that a step leaves
    gain: Tensor  # [neurons]: voltage for each unit of current
    asc_decay: Tensor  # [neurons, 2]
    asc_jump: Tensor  # [neurons, 2]
    refractory_steps: Tensor  # [neurons], int32
    receptor_decay: Tensor  # [receptors]
    transfer: Tensor  # [receptors]: from the rise to the current
    drive: Tensor  # [receptors]: from the arrivals to the rise
    basis: Tensor  # [types, receptors]

    @classmethod
    def of(
        cls, network: Network, options: Options, device: torch.device, dtype: torch.dtype
    ) -> "Constants":
        def tensor(values: ArrayLike) -> Tensor:
            return torch.tensor(values, dtype=dtype, device=device)

        cells, dt_ms = network.cells, network.dt_ms
        refractory_steps = np.ceil(in_steps(cells.refractory_ms, dt_ms)).clip(min=1)
        if refractory_steps.max() > MAX_REFRACTORY_STEPS:
            raise InputError(f"`refractory_ms` may be at most {MAX_REFRACTORY_STEPS:,} steps")
        exponent = -dt_ms * cells.conductance_ns / cells.capacitance_pf
        receptor_decay = np.exp(-dt_ms / network.tau_ms)
        return cls(
            options,
            leak=tensor(np.exp(exponent)),
            gain=tensor(-np.expm1(exponent) / cells.conductance_ns),
            asc_decay=tensor(np.exp(-dt_ms * cells.asc_decay_per_ms)),
            asc_jump=tensor(cells.asc_amps_pa / (cells.threshold_mv - cells.rest_mv)[:, None]),
            refractory_steps=tensor(refractory_steps).int(),
            receptor_decay=tensor(receptor_decay),
            transfer=tensor(dt_ms * receptor_decay),
            drive=tensor(options.lr_scale * math.e / network.tau_ms),
            basis=tensor(network.basis),
        )
