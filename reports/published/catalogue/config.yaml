workloads: [lif, plasticity, similarity, sat, ternary]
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
lif:
  rounds: 4
  control: false
  cases:
  - label: headline
    arms: [steps, compiled, fused]
  - label: currents
    input: currents
    decay: 0.5
    refractory_steps: 0
    arms: [spikingjelly, fused]
  - label: currents-backward
    input: currents
    decay: 0.5
    refractory_steps: 0
    arms: [spikingjelly, fused]
    neurons: 1048576
    backward: true
plasticity:
  rounds: 4
  clock: device
  arms:
  - {name: compiled}
  - {name: fused}
  cases:
  - {label: headline}
  - {label: one-step, steps: 1}
similarity:
  rounds: 4
  warmups: 3
  cases:
  - {label: headline}
  - label: q{queries}
    queries: [16, 1024]
    control: false
sat:
  rounds: 4
  warmups: 1
  calls: 1
  control: false
  arms:
  - {name: one_core}
  - {name: fused}
  cases:
  - {label: headline, formula: data/uf250-01.cnf, optional: true, note: "uf250-01\
      \ is from SATLIB (Hoos and St\xFCtzle 2000)."}
  - label: per-flip
    formula: data/uf250-01.cnf
    optional: true
    note: "uf250-01 is from SATLIB (Hoos and St\xFCtzle 2000)."
    flips: 250
    arms: [per_flip, fused]
  - label: solution
    formula: data/uf250-01.cnf
    optional: true
    note: "uf250-01 is from SATLIB (Hoos and St\xFCtzle 2000)."
    goal: model
    arms: [one_core, python_sat, fused]
    min_sample_seconds: 0.2
  - {label: generated, flips: 250}
ternary:
  rounds: 4
  l2: flushed
  clock: device
  arms:
  - {name: unpacked}
  - {name: fused}
  cases:
  - {label: headline}
  - {label: n16, vectors: 16, control: false}
  - {label: one-layer, layers: 1}
  - {label: n512, vectors: 512, layers: 1, control: false}
  - label: float16-coarse
    dtype: float16
    coarse: true
    control: false
    arms:
    - name: gemlite
      env: {TRITON_CACHE_AUTOTUNING: '1'}
    - fused
