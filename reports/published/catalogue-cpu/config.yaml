workloads: [lif, layer, plasticity, similarity, sat, ternary]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 6
time_limit_seconds: null
compile_time: false
warmups: 2
calls: 3
min_sample_seconds: 0.05
energy_seconds: 0.0
l2: warm
clock: wall
threads: 4
process_per_sample: false
timeout_seconds: 900.0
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
lif:
  cases:
  - label: encoded
    neurons: 262144
    arms: [eager, compiled, fused]
  - label: currents
    neurons: 65536
    input: currents
    decay: 0.5
    refractory_steps: 0
    arms: [eager_currents, compiled_currents, spikingjelly, fused]
  - label: currents-backward
    neurons: 65536
    input: currents
    decay: 0.5
    refractory_steps: 0
    arms: [eager_currents, compiled_currents, spikingjelly, fused]
    backward: true
layer:
  warmups: 1
  calls: 1
  arms:
  - {name: eager}
  - {name: compiled}
  - {name: spikingjelly}
  - {name: snntorch}
  - {name: fused}
  - name: fused_compiled
    use: fused
    options: {compile: true}
  cases:
  - {label: headline}
  - {label: recurrent, recurrent: true}
plasticity:
  clock: device
  arms:
  - {name: eager}
  - {name: compiled}
  - {name: events}
  - {name: compiled_events}
  - {name: fused}
  cases:
  - {label: 'n{pre}', pre: 4096, post: 4096}
  - {label: 'n{pre}', pre: 256, post: 256}
  - {label: busy, pre: 1024, post: 1024, activity: 0.5}
similarity:
  arms:
  - {name: prenormalised}
  - {name: onednn}
  - {name: fused}
  cases:
  - {label: headline, keys: 1e5}
  - label: q{queries}
    keys: 1e5
    queries: [16, 512]
  - {label: wide-q4, keys: 1e4, width: 1536, queries: 4}
sat:
  warmups: 1
  calls: 1
  min_sample_seconds: 0.1
  arms:
  - {name: one_core}
  - name: python_sat
    options:
      solver: [minisat22, minicard, kissat404]
    screen: true
  - {name: fused}
  cases:
  - label: n{variables}
    goal: model
    variables: [10, 20, 100]
    formulas: 128
  - {label: n250, goal: model, variables: 250, formulas: 8}
  - label: n1000
    goal: model
    variables: 1000
    arms: [one_core, fused]
    note: python-sat is left out, since its solvers need seconds or more for each
      formula.
  - label: 5sat-n150
    goal: model
    variables: 150
    arms: [one_core, fused]
    note: python-sat is left out, since its solvers need seconds or more for each
      formula.
    clause_length: 5
    formulas: 8
ternary:
  l2: flushed
  clock: device
  arms:
  - {name: unpacked}
  - {name: onednn}
  - {name: int4}
  - {name: fused}
  cases:
  - {label: headline, rows: 2560, layers: 4}
  - {label: n16, rows: 2560, layers: 4, vectors: 16}
  - label: n512
    rows: 2560
    layers: 1
    vectors: 512
    arms: [unpacked, onednn, fused]
  - label: float32-n512
    rows: 2560
    layers: 1
    vectors: 512
    dtype: float32
    arms: [onednn, fused]
  - {label: small, rows: 256, columns: 256, layers: 16, vectors: 2}
