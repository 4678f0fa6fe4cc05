workloads: [currents]
device: auto
gpus: [0]
rounds: 6
warmups: 3
calls: 50
threads: 4
process_per_sample: false
timeout_seconds: 300.0
memory_limit_gib: null
rtol: 1.0e-05
atol: 5.0e-05
margin: 0.02
currents:
  arms:
  - {name: gather}
  - {name: sparse}
  - {name: fused}
  tolerances: {}
  cases:
  - label: v1-b{batch}
    device: cuda
    batch: [1, 8, 32]
  - label: v1-forward-b{batch}
    device: cuda
    batch: [1, 8, 32]
    backward: false
  - label: small-b{batch}
    device: cpu
    neurons: 10000
    edges: 1000000
    batch: [1, 8, 32]
    calls: 5
  - {label: small-forward-b8, device: cpu, neurons: 10000, edges: 1000000, backward: false,
    calls: 16}
