"""What the network simulators share: noise, delays, precision, time, and the record of spikes.

`memory`, `philox` and `precision` know no network, and serve other modules too.
"""
