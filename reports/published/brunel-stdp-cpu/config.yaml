workloads: [brunel, stdp]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 6
time_limit_seconds: null
compile_time: true
warmups: 1
calls: 1
min_sample_seconds: 0.05
energy_seconds: 0.0
l2: warm
clock: wall
threads: 4
process_per_sample: false
timeout_seconds: 300.0
memory_limit_gib: null
rtol: null
atol: null
strict: false
trust_clock: false
explain: true
check_seed: null
margin: 0.02
control: true
require_speedup: null
slice: {}
brunel:
  arms:
  - name: brian2
    options:
      openmp: [false, true]
    probes: false
    warmups: 0
    screen: true
  - {name: brian2_phases, use: brian2, warmups: 0, profile: true}
  - {name: genn, probes: false, warmups: 0}
  - {name: fused}
  cases:
  - label: n3e3
    neurons: 3e3
    arms: [brian2, genn, fused]
  - {label: n1e4, neurons: 1e4}
  - label: n1e5
    neurons: 1e5
    arms: [fused]
stdp:
  arms:
  - name: brian2
    options:
      openmp: [false, true]
    probes: false
    warmups: 0
    screen: true
  - {name: brian2_phases, use: brian2, warmups: 0, profile: true}
  - {name: genn, probes: false, warmups: 0}
  - {name: fused}
  cases:
  - label: n1e4
    input_count: 1e4
    arms: [brian2, genn, fused]
  - {label: n1e5, input_count: 1e5}
  - label: n1e6
    input_count: 1e6
    arms: [fused]
