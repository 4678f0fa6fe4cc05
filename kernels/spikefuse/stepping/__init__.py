"""What the network simulators share: noise, precision, time, and the record of spikes."""
