# The kernel catalogue on the CPU, at sizes that two cores can bear. gpu.yaml has the full sizes.
workloads: [lif, layer, plasticity, similarity, sat, ternary]
device: cpu
rounds: 6
warmups: 2
timeout_seconds: 900  # to compile the unrolled steps

lif:
  cases:
    - {label: encoded, neurons: 262144, arms: [eager, compiled, fused]}
    - &currents
      label: currents
      neurons: 65536
      input: currents
      decay: 0.5
      refractory_steps: 0
      arms: [eager_currents, compiled_currents, spikingjelly, fused]
    - {<<: *currents, label: currents-backward, backward: true}

layer:
  arms: [eager, compiled, spikingjelly, snntorch, fused, {name: fused_compiled, use: fused, options: {compile: true}}]
  cases:
    - {label: headline}
    - {label: recurrent, recurrent: true}

plasticity:
  arms: [eager, compiled, events, compiled_events, fused]
  cases:
    - {label: "n{pre}", pre: 4096, post: 4096}
    - {label: "n{pre}", pre: 256, post: 256}
    - {label: busy, pre: 1024, post: 1024, activity: 0.5}

similarity:
  arms: [prenormalised, onednn, fused]
  cases:
    - {label: headline, keys: 1e5}
    - {label: "q{queries}", keys: 1e5, queries: [16, 512]}
    - {label: wide-q4, keys: 1e4, width: 1536, queries: 4}

sat:
  warmups: 1
  calls: 1
  min_sample_seconds: 0.1
  arms:
    - one_core
    - {name: python_sat, screen: true, options: {solver: [minisat22, minicard, kissat404]}}
    - fused
  cases:  # from easy to hard; on the CPU, `all_cores` is the fused arm itself
    - {label: "n{variables}", goal: model, variables: [10, 20, 100], formulas: 128}
    - {label: n250, goal: model, variables: 250, formulas: 8}
    - &unfinished
      label: n1000
      goal: model
      variables: 1000
      arms: [one_core, fused]
      note: python-sat is left out, since its solvers need seconds or more for each formula.
    - {<<: *unfinished, label: 5sat-n150, clause_length: 5, variables: 150, formulas: 8}

ternary:
  arms: [unpacked, onednn, int4, fused]
  cases:
    - {label: headline, rows: 2560, layers: 4}
    - {label: n16, rows: 2560, layers: 4, vectors: 16}
    - {label: n512, rows: 2560, layers: 1, vectors: 512, arms: [unpacked, onednn, fused]}
    - {label: float32-n512, rows: 2560, layers: 1, vectors: 512, dtype: float32, arms: [onednn, fused]}
    - {label: small, rows: 256, columns: 256, layers: 16, vectors: 2}
