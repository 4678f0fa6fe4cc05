workloads: [leaky]
device: auto
gpus: [0]
allow_busy_gpu: false
rounds: 2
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
leaky:
  file: leaky.py
  arms:
  - {name: stock}
  - name: fused
    options:
      block: [64, 256]
  - {name: committed, use: fused, role: baseline, revision: HEAD}
  cases:
  - neurons: [1000, 100000]
