workloads: [dipole]
device: cuda
gpus: [0]
allow_busy_gpu: false
rounds: 6
warmups: 10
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
dipole:
  warmups: 2
  calls: 1
  min_sample_seconds: 0.0
  process_per_sample: true
  arms:
  - {name: plain}
  - {name: cuphoton_cupy}
  - {name: cuphoton_cutile}
  - {name: fused}
  - {name: fused_jacobian}
  cases:
  - label: b{batch}
    batch: [16, 256, 4096]
  - label: noisy
    noise: 0.2
    arms: [cuphoton_cupy, fused]
    control: false
