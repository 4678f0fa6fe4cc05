workloads: [dipole]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 6
warmups: 2
calls: 1
min_sample_seconds: 0.0
l2: warm
clock: wall
threads: 4
process_per_sample: true
timeout_seconds: 300.0
memory_limit_gib: null
rtol: 1.0e-05
atol: 5.0e-05
margin: 0.02
control: true
require_speedup: null
slice: {}
dipole:
  arms:
  - {name: plain}
  - {name: cuphoton_numpy}
  - {name: fused}
  - {name: fused_jacobian}
  cases:
  - label: b{batch}
    batch: [16, 256, 4096]
  - {label: noisy, noise: 0.2}
