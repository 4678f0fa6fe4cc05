"""What the network simulators share: noise, delays, precision, time, and the record of spikes."""
