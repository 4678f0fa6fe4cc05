"""One trial of a circuit whose inputs the host changes between runs that may be very short."""

from spikefuse.engine.steering.steered import Steered

__all__ = ["Steered"]
