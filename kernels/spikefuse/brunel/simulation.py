"""Run a network."""

import functools
from typing import Any, get_args

from spikefuse.arguments import require_choice
from spikefuse.brunel.fused import Delivery, FusedStepper, kernel_sources
from spikefuse.brunel.model import Model
from spikefuse.brunel.network import Network
from spikefuse.brunel.plain import PlainStepper
from spikefuse.choices import Fused
from spikefuse.stepping.running import Running


class Simulation(Running[Network, Model]):
    _network, _model, _plain = Network, Model, PlainStepper
    _sources = staticmethod(kernel_sources)

    def __init__(
        self,
        network: Network,
        model: Model | None = None,
        *,
        delivery: Delivery = "auto",
        device: str = "auto",
        fused: Fused = "auto",
        **options: Any,
    ) -> None:
        """`delivery` selects a GPU's kernel, and changes no result."""
        require_choice("delivery", delivery, get_args(Delivery))
        self._fused = functools.partial(FusedStepper, delivery=delivery)
        super().__init__(network, model, device=device, fused=fused, **options)
