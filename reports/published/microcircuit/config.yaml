workloads: [microcircuit]
device: cuda
gpus: [0]
allow_busy_gpu: false
rounds: 6
time_limit_seconds: null
compile_time: true
warmups: 10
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
microcircuit:
  rounds: 4
  warmups: 1
  calls: 1
  energy_seconds: 2.0
  arms:
  - {name: genn, probes: false}
  - {name: fused}
  cases:
  - {label: full}
  - {label: full-recorded, record: true, control: false}
  - {label: full-10s, duration_s: 10, warmups: 0, control: false}
  - {label: full-constant, background: constant}
