workloads: [brunel, stdp]
device: cuda
gpus: [0]
allow_busy_gpu: false
rounds: 6
time_limit_seconds: null
compile_time: true
warmups: 10
calls: 3
min_sample_seconds: 0.05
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
  rounds: 4
  warmups: 2
  calls: 1
  threads: 8
  timeout_seconds: 1200.0
  arms:
  - name: brian2cuda
    options:
      partitions: [1, 16, 64, 0]
    probes: false
    warmups: 0
    screen: true
  - {name: brian2cuda_phases, use: brian2cuda, warmups: 0, profile: true}
  - {name: fused}
  - name: fused_scatter
    use: fused
    options: {delivery: scatter}
  cases:
  - {label: n1e4, neurons: 1e4}
  - label: n1e5
    neurons: 1e5
    arms: [fused, fused_scatter]
  - label: n1e6-short
    neurons: 1e6
    duration_s: 0.1
    arms: [fused]
    control: false
  - label: n1e4-{delays}
    neurons: 1e4
    delays: [homogeneous, narrow]
    arms: [fused]
stdp:
  rounds: 4
  warmups: 2
  calls: 1
  timeout_seconds: 1200.0
  arms:
  - name: brian2cuda
    options:
      partitions: [1, 16, 64, 0]
    probes: false
    warmups: 0
    screen: true
  - {name: brian2cuda_phases, use: brian2cuda, warmups: 0, profile: true}
  - {name: fused}
  cases:
  - label: n1e4
    input_count: 1e4
    arms: [fused]
  - {label: n1e5, input_count: 1e5}
  - label: n1e6
    input_count: 1e6
    arms: [fused]
