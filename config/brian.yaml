# The eight families of Brian2CUDA's suite on a GPU. Each size is a point of that suite's own
# sweeps. The runs are shorter than its 1 or 10 s, since the reference must run them on the host.
workloads: [brian]
device: cuda
compile_time: true

brian:
  rounds: 2  # every sample starts a process and builds its network; 4 gives far narrower intervals
  arms:
    # The variants of one entry share a build.
    - {name: brian2cuda, screen: true, options: {partitions: [1, 16, 64, 0]}, probes: false}
    - {name: fused, probes: false}
    - {name: fused_phases, use: fused, profile: true}
  cases:
    - label: cuba
      family: cuba
      neurons: 1e5
      <<: &shared {duration_s: 0.5, precision: float32, replicates: 8}
      arms: &large
        # Its set-up grows with the partitions times the neurons, or the synapses with delays.
        - {name: brian2cuda_few, use: brian2cuda, screen: true, options: {partitions: [1, 4, 16]}, probes: false}
        - fused
        - fused_phases
    - <<: *shared
      label: cobahh
      family: cobahh
      neurons: 5e4
      # 80 synapses for each neuron. With the suite's 2%, each network has quite another rate.
      connection_probability: 0.0016
      duration_s: 0.15
      arms: *large
    - <<: *shared
      label: cobahh-uncoupled
      family: cobahh-uncoupled
      neurons: 1e5
      duration_s: 0.1
      # Partitions matter only to synapses.
      arms: &uncoupled [{name: brian2cuda_one, use: brian2cuda, probes: false}, fused, fused_phases]
    - <<: *shared
      label: brunel
      family: brunel
      neurons: 1e4
      # A profile takes a build of its own.
      arms: [brian2cuda_few, fused, fused_phases, {name: brian2cuda_phases, use: brian2cuda, profile: true}]
    - {<<: *shared, label: stdp, family: stdp, neurons: 316000, duration_s: 0.3, arms: *large}
    - {<<: *shared, label: mushroom, family: mushroom, neurons: 31622, duration_s: 0.2}
    - {<<: *shared, label: delays, family: delays, neurons: 1e4}
    - {<<: *shared, label: monitor, family: monitor, neurons: 32e6, recorded: 1e4, arms: *uncoupled}
