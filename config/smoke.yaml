# Proves that the workflow runs. The sizes are too small, and the rounds too few, to judge speed.
workloads: [currents]  # or any of the sections below
rounds: 2
warmups: 1
min_sample_seconds: 0

currents:
  arms: [gather, sparse, fused]
  cases:
    - {label: "tiny-b{batch}", neurons: 301, edges: 9001, rate: 0.05, batch: [1, 3]}

connectome:
  arms: [eager, graph, fused]
  cases:
    - {label: tiny, neurons: 1001, scattered: 40, duration_s: 0.05}

brunel:
  cases:
    - {label: tiny, neurons: 301, duration_s: 0.05}

stdp:
  cases:
    - {label: tiny, input_count: 3000, duration_s: 0.05}

microcircuit:
  cases:
    - {label: tenth, scale: 0.1, in_degree_scale: 0.1, record: true}

training:
  arms: [eager, fused]
  cases:
    - {label: tiny, neurons: 301, edges: 9001, steps: 100, batch: 3}

dipole:
  arms: [plain, cuphoton_cupy, fused, fused_jacobian]
  cases:
    - {label: tiny, batch: 5, noise: 0.2}

lif:
  cases:
    - {label: tiny, neurons: 4001, steps: 18, arms: [eager, steps, fused]}

layer:
  arms: [eager, fused]
  cases:
    - {label: tiny, channels: 17, hidden: 33, batch: 5, steps: 18, updates: 3}

plasticity:
  cases:
    - {label: tiny, pre: 301, post: 203, steps: 3, arms: [eager, fused]}

similarity:
  cases:
    - {label: tiny, keys: 2001, width: 33, queries: 3}

sat:
  arms: [one_core, fused]
  cases:
    - {label: tiny, variables: 30, walkers: 5, flips: 100}

ternary:
  cases:
    - {label: tiny, rows: 101, columns: 256, vectors: 3, layers: 2}
