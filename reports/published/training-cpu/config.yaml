workloads: [training]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 6
time_limit_seconds: null
compile_time: true
warmups: 1
calls: 1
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
training:
  arms:
  - {name: eager}
  - {name: compiled}
  - name: compiled_recompute
    use: compiled
    options: {recompute: true}
  - {name: bmtk}
  - {name: fused}
  cases:
  - {label: small-fp32, neurons: 4000, steps: 200}
  - {label: small-fp16, neurons: 4000, steps: 200, dtype: float16}
