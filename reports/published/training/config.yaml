workloads: [training]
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
training:
  rounds: 4
  warmups: 2
  calls: 1
  timeout_seconds: 600.0
  arms:
  - {name: eager, probes: false, warmups: 1}
  - {name: compiled, probes: false, warmups: 1}
  - name: compiled_recompute
    use: compiled
    options: {recompute: true}
    warmups: 1
  - {name: fused}
  - name: fused_recompute
    use: fused
    options: {recompute: true}
  cases:
  - {label: v1-fp32}
  - label: v1-fp16
    dtype: float16
    arms: [compiled, compiled_recompute, fused, fused_recompute]
