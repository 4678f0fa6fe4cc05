"""Run a network."""

from typing import Any, get_args

from spikefuse import runtime
from spikefuse.arguments import require_choice
from spikefuse.brunel.fused import FusedStepper, circuit_of
from spikefuse.brunel.model import Model
from spikefuse.brunel.network import Network
from spikefuse.brunel.plain import PlainStepper
from spikefuse.choices import Fused
from spikefuse.engine.circuits import Deliverer, Delivery
from spikefuse.stepping.running import Running


class Simulation(Running[Network, Model]):
    _network, _model, _plain = Network, Model, PlainStepper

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
        self._delivery = delivery
        super().__init__(network, model, device=device, fused=fused, **options)

    def _sources(self, where: str) -> list[runtime.Source]:
        return [self._deliverer(where).source]

    def _fused(self, where: str, seed: int) -> FusedStepper:
        return FusedStepper(circuit_of(*self._setup), self._deliverer(where), seed)

    def _deliverer(self, where: str) -> Deliverer:
        gpu = runtime.find_gpu(0) if where == "cuda" else None
        return circuit_of(*self._setup).deliverer(gpu, 1, self._delivery, self._threads)
