# The eight families of Brian2CUDA's suite on a GPU. Each size is a point of that suite's own
# sweeps. The runs are shorter than its 1 or 10 s, since the reference must run them on the host.
workloads: [brian]
device: cuda
compile_time: true
control: false

brian:
  arms:
    # The variants share one build.
    - {name: brian2cuda, screen: true, options: {partitions: [1, 16, 64, 0]}, probes: false}
    - {name: fused, probes: false}
    - {name: fused_phases, use: fused, profile: true}
  cases:
    - &case {label: cuba, family: cuba, neurons: 1e5, duration_s: 0.5, precision: float32, replicates: 8}
    - {<<: *case, label: cobahh, family: cobahh, neurons: 1e4, duration_s: 0.5}
    - {<<: *case, label: cobahh-uncoupled, family: cobahh-uncoupled, neurons: 1e5, duration_s: 0.1}
    - <<: *case
      label: brunel
      family: brunel
      neurons: 1e4
      # A profile takes a build of its own.
      arms: [brian2cuda, fused, fused_phases, {name: brian2cuda_phases, use: brian2cuda, profile: true}]
    - {<<: *case, label: stdp, family: stdp, neurons: 316000, duration_s: 0.3}
    - {<<: *case, label: mushroom, family: mushroom, neurons: 1e4, duration_s: 0.5}
    - {<<: *case, label: delays, family: delays, neurons: 1e4, duration_s: 0.5}
    - {<<: *case, label: monitor, family: monitor, neurons: 32e6, recorded: 1e4, duration_s: 0.5}
