workloads: [currents]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 6
warmups: 3
calls: 3
min_sample_seconds: 0.05
l2: warm
clock: wall
threads: 4
process_per_sample: false
timeout_seconds: 300.0
memory_limit_gib: null
rtol: 1.0e-05
atol: 5.0e-05
margin: 0.02
control: true
require_speedup: null
slice: {}
currents:
  arms:
  - {name: gather}
  - {name: sparse}
  - {name: fused}
  cases:
  - label: small-b{batch}
    neurons: 10000
    edges: 1000000
    batch: [1, 8, 32]
  - {label: small-forward-b8, neurons: 10000, edges: 1000000, backward: false}
