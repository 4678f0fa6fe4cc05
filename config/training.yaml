# A training step on the CPU, at sizes that two cores can bear. gpu.yaml has the size of V1.
workloads: [training]
device: cpu
rounds: 6
compile_time: true
warmups: 1
calls: 1

training:
  arms:
    - eager
    - compiled
    - {name: compiled_recompute, use: compiled, options: {recompute: true}}
    - bmtk  # DPointNet, in float32 only; it needs the extra of that name
    - fused
  cases:
    - {label: small-fp32, neurons: 4000, steps: 200}
    - {label: small-fp16, neurons: 4000, steps: 200, dtype: float16}
