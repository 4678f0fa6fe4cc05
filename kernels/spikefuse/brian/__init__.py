"""Brian2 scripts on the engine: `import spikefuse.brian`, then `set_device("spikefuse")`."""

from brian2.devices.device import all_devices

from spikefuse.brian import preferences  # noqa: F401 (it registers them)
from spikefuse.brian.device import SpikefuseDevice

all_devices["spikefuse"] = SpikefuseDevice()

__all__ = ["SpikefuseDevice"]
