"""Circuits: one population whose synapses only add whole numbers to its inputs.

No spike of such a model can change a neuron before the shortest delay has passed, and the order of
the additions is free. So a neuron goes through a whole window of steps in registers.
"""

from spikefuse.engine.circuits.circuit import Circuit, Delivery, kept_circuit
from spikefuse.engine.circuits.delivery import Deliverer
from spikefuse.engine.circuits.trials import Condition, Trials
from spikefuse.engine.circuits.wiring import Wiring

__all__ = ["Circuit", "Condition", "Deliverer", "Delivery", "Trials", "Wiring", "kept_circuit"]
