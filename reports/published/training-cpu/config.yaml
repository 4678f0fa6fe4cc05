workloads: [training]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 6
warmups: 1
calls: 1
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
  arms:
  - {name: eager}
  - {name: compiled}
  - name: compiled_recompute
    use: compiled
    options: {recompute: true}
  - {name: fused}
  cases:
  - {label: small-fp32, neurons: 4000, steps: 200}
  - {label: small-fp16, neurons: 4000, steps: 200, dtype: float16}
