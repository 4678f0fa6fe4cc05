workloads: [microcircuit]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 4
time_limit_seconds: null
compile_time: false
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
microcircuit:
  warmups: 0
  calls: 1
  arms:
  - {name: nest, probes: false}
  - {name: genn, probes: false}
  - {name: fused}
  cases:
  - {label: tenth, scale: 0.1, in_degree_scale: 0.1, record: true}
  - {label: fifth-constant, scale: 0.2, in_degree_scale: 0.2, background: constant,
    record: true, control: false}
