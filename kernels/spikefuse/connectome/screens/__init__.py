"""Silence or activate many neurons in turn, and compare each condition with the control."""

from spikefuse.connectome.screens.results import ScreenResults
from spikefuse.connectome.screens.screen import Screen

__all__ = ["Screen", "ScreenResults"]
