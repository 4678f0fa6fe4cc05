# The eight families of Brian2CUDA's suite on the CPU, in Brian2's default precision. Both arms get
# the same `threads`, and Brian2 takes the faster of OpenMP and a single thread.
workloads: [brian]
device: cpu
compile_time: true
control: false

brian:
  arms:
    - {name: brian2, screen: true, options: {openmp: [false, true]}, probes: false}
    - {name: fused, probes: false}
    - {name: brian2_phases, use: brian2, profile: true}
    - {name: fused_phases, use: fused, profile: true}
  cases:
    - &case {label: cuba, family: cuba, neurons: 1e4, duration_s: 0.5, replicates: 12}
    - {<<: *case, label: cobahh, family: cobahh, neurons: 5000, connection_probability: 0.016, duration_s: 0.2}
    - {<<: *case, label: cobahh-uncoupled, family: cobahh-uncoupled, duration_s: 0.1}
    - {<<: *case, label: brunel, family: brunel}
    - {<<: *case, label: stdp, family: stdp, neurons: 1e5, duration_s: 0.2}
    - {<<: *case, label: mushroom, family: mushroom, neurons: 3162, duration_s: 0.25}
    - {<<: *case, label: delays, family: delays, duration_s: 0.2}
    - {<<: *case, label: monitor, family: monitor, neurons: 1e6, recorded: 1e4}
