# For `make results`, which writes docs/fusebench/results.md from the runs in this folder.
introduction: >-
  `make results` writes this page from [`reports/published/`](../../reports/published). [Performance](performance.md) says what
  limits each workload, what its baselines leave out, and how to measure it again. [Method](method.md) and
  [Floors](floors.md) define the figures. On a GPU, the baseline `compiled` of `connectome` waits for the host here. Against torch in
  a CUDA graph, `brain` gains [far less](performance.md#how-to-read-the-results).
headlines:
  currents: [v1-b1, v1-b8, v1-b32]
  connectome: [brain, brain-30, busy, silence-200, activate-all, closed-loop]
  brunel: [n1e4, n1e5]
  stdp: [n1e5, n1e6]
  microcircuit: [full, full-constant]
  brian: [cuba, cobahh, cobahh-uncoupled, brunel, stdp, mushroom, delays, monitor]
  training: [v1-fp32, v1-fp16]
  dipole: [b16, b256, b4096]
  lif: [headline]
  layer: [headline]
  plasticity: [headline]
  similarity: [headline]
  sat: [solution, headline]
  ternary: [float16-coarse, headline]
