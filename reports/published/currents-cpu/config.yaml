workloads: [currents]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 6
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
currents:
  arms:
  - {name: gather}
  - {name: sparse}
  - {name: bmtk}
  - name: bmtk_xla
    use: bmtk
    options: {xla: true}
  - {name: fused}
  cases:
  - label: small-b{batch}
    neurons: 10000
    edges: 1000000
    batch: [1, 8, 32]
  - {label: small-forward-b8, neurons: 10000, edges: 1000000, backward: false}
