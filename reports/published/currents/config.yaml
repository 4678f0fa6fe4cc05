workloads: [currents]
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
currents:
  rounds: 4
  arms:
  - {name: gather}
  - {name: sparse}
  - {name: fused}
  cases:
  - label: v1-b{batch}
    batch: [1, 8, 32]
    arms: [gather, sparse, per_receptor, fused]
  - label: v1-forward-b{batch}
    batch: [1, 8, 32]
    backward: false
    control: false
  - {label: v1-float16-b8, dtype: float16, control: false}
  - {label: v1-random-types-b8, types: random, control: false}
  - label: flywire-b{batch}
    network: data/left_synaptic_matrix.npz
    optional: true
    control: false
    note: Wiring from the left hemisphere of FlyWire 783 (FlyWire Consortium; Dorkenwald
      et al. 2024, Schlegel et al. 2024). Signs, types, delays and spikes are synthetic.
    batch: [1, 8, 32]
