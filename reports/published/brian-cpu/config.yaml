workloads: [brian]
device: cpu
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
control: false
require_speedup: null
slice: {}
brian:
  rounds: 4
  warmups: 0
  calls: 1
  min_sample_seconds: 0.0
  timeout_seconds: 1800.0
  trust_clock: true
  explain: false
  arms:
  - name: brian2
    options:
      openmp: [false, true]
    probes: false
    screen: true
  - {name: fused, probes: false}
  - {name: brian2_phases, use: brian2, profile: true}
  - {name: fused_phases, use: fused, profile: true}
  cases:
  - {label: cuba, family: cuba, neurons: 1e4, duration_s: 0.5, replicates: 12}
  - {label: cobahh, family: cobahh, neurons: 5000, duration_s: 0.2, replicates: 12,
    connection_probability: 0.016}
  - {label: cobahh-uncoupled, family: cobahh-uncoupled, neurons: 1e4, duration_s: 0.1,
    replicates: 12}
  - {label: brunel, family: brunel, neurons: 1e4, duration_s: 0.5, replicates: 12}
  - {label: stdp, family: stdp, neurons: 1e5, duration_s: 0.2, replicates: 12}
  - {label: mushroom, family: mushroom, neurons: 3162, duration_s: 0.25, replicates: 12}
  - {label: delays, family: delays, neurons: 1e4, duration_s: 0.2, replicates: 12}
  - {label: monitor, family: monitor, neurons: 1e6, duration_s: 0.5, replicates: 12,
    recorded: 1e4}
