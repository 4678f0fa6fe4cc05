workloads: [currents, connectome, dipole]
device: auto
gpus: [0]
allow_busy_gpu: false
rounds: auto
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
currents:
  arms:
  - {name: gather}
  - {name: fused}
  cases:
  - label: v1-b{batch}
    device: cuda
    batch: [1, 8, 32]
  - {label: small-b8, device: cpu, neurons: 10000, edges: 1000000, control: false}
connectome:
  trust_clock: true
  cases:
  - label: brain
    device: cuda
    arms: [compiled, fused]
    warmups: 1
    calls: 1
  - label: small
    device: cpu
    neurons: 10000
    duration_s: 0.1
    arms: [eager, fused]
    warmups: 1
    calls: 1
dipole:
  arms:
  - {name: plain}
  - {name: fused}
  cases:
  - {label: b256, device: cuda, warmups: 1, calls: 1}
  - {label: noisy-b16, batch: 16, noise: 0.2, warmups: 1, calls: 1}
