# The Brunel-Hakim and STDP networks on the CPU, against Brian2 and GeNN. Delays are heterogeneous.
workloads: [brunel, stdp]
device: cpu
rounds: 6
compile_time: true
warmups: 1
calls: 1

brunel:
  arms: &arms
    # Each call of these is a fresh process anyway.
    - {name: brian2, screen: true, options: {openmp: [false, true]}, warmups: 0, probes: false}
    - {name: brian2_phases, use: brian2, profile: true, warmups: 0}
    - {name: genn, warmups: 0, probes: false}
    - fused
  cases:
    - {label: n3e3, neurons: 3e3, arms: [brian2, genn, fused]}
    - {label: n1e4, neurons: 1e4}
    - {label: n1e5, neurons: 1e5, arms: [fused]}

stdp:
  arms: *arms
  cases:
    - {label: n1e4, input_count: 1e4, arms: [brian2, genn, fused]}
    - {label: n1e5, input_count: 1e5}
    - {label: n1e6, input_count: 1e6, arms: [fused]}
