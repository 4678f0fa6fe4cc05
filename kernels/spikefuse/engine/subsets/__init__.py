"""Trials of a mostly silent circuit, which step a set of its neurons and prove the rest silent.

The first spike outside a set could only be caused by earlier spikes inside it. So if those cannot
raise any other neuron to its threshold, the set's spikes are exactly the whole circuit's.
"""

from spikefuse.engine.subsets.launches import Launcher
from spikefuse.engine.subsets.linear import Linear
from spikefuse.engine.subsets.search import Outcome, search
from spikefuse.engine.subsets.sets import Conditions, Counts

__all__ = ["Conditions", "Counts", "Launcher", "Linear", "Outcome", "search"]
