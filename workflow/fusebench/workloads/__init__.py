"""The built-in workloads: one package each, with a `WORKLOAD`."""
