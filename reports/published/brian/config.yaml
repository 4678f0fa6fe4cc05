workloads: [brian]
device: cuda
gpus: [0]
allow_busy_gpu: false
rounds: auto
time_limit_seconds: null
compile_time: true
warmups: 3
calls: 3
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
brian:
  rounds: 2
  warmups: 0
  calls: 1
  min_sample_seconds: 0.0
  timeout_seconds: 1800.0
  trust_clock: true
  explain: false
  arms:
  - name: brian2cuda
    options:
      partitions: [1, 16, 64, 0]
    probes: false
    screen: true
  - {name: fused, probes: false}
  - {name: fused_phases, use: fused, profile: true}
  cases:
  - duration_s: 0.5
    precision: float32
    replicates: 8
    label: cuba
    family: cuba
    neurons: 1e5
    arms:
    - name: brian2cuda_few
      use: brian2cuda
      screen: true
      options:
        partitions: [1, 4, 16]
      probes: false
    - fused
    - fused_phases
  - duration_s: 0.15
    precision: float32
    replicates: 8
    label: cobahh
    family: cobahh
    neurons: 5e4
    connection_probability: 0.0016
    arms:
    - name: brian2cuda_few
      use: brian2cuda
      screen: true
      options:
        partitions: [1, 4, 16]
      probes: false
    - fused
    - fused_phases
  - duration_s: 0.1
    precision: float32
    replicates: 8
    label: cobahh-uncoupled
    family: cobahh-uncoupled
    neurons: 1e5
    arms:
    - {name: brian2cuda_one, use: brian2cuda, probes: false}
    - fused
    - fused_phases
  - duration_s: 0.5
    precision: float32
    replicates: 8
    label: brunel
    family: brunel
    neurons: 1e4
    arms:
    - brian2cuda_few
    - fused
    - fused_phases
    - {name: brian2cuda_phases, use: brian2cuda, profile: true}
  - duration_s: 0.3
    precision: float32
    replicates: 8
    label: stdp
    family: stdp
    neurons: 316000
    arms:
    - name: brian2cuda_few
      use: brian2cuda
      screen: true
      options:
        partitions: [1, 4, 16]
      probes: false
    - fused
    - fused_phases
  - {duration_s: 0.2, precision: float32, replicates: 8, label: mushroom, family: mushroom,
    neurons: 31622}
  - {duration_s: 0.5, precision: float32, replicates: 8, label: delays, family: delays,
    neurons: 1e4}
  - duration_s: 0.5
    precision: float32
    replicates: 8
    label: monitor
    family: monitor
    neurons: 32e6
    recorded: 1e4
    arms:
    - {name: brian2cuda_one, use: brian2cuda, probes: false}
    - fused
    - fused_phases
