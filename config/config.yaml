# The defaults. Edit them, or override some in a file of your own; see README.md beside this one.
workloads: [currents]
device: auto  # auto takes the GPU if there is one; cuda insists on it; cpu never looks
gpus: [0]  # each gets its own comparisons; numbered within CUDA_VISIBLE_DEVICES

rounds: 6  # even, so each arm goes first equally often; raise it if a verdict is inconclusive
warmups: 3  # untimed calls before each sample
calls: 50  # timed calls in each sample; raise it when a call takes only microseconds
threads: 4  # CPUs for a timed process, or as many as are allowed if that is fewer
process_per_sample: false  # true: no case can affect another, at seconds of start-up per sample
timeout_seconds: 300  # for one sample, with its set-up
memory_limit_gib: null  # cap on torch's GPU memory pool, to see what fits a smaller card

rtol: 1e-5  # a value passes if |value - reference| <= atol + rtol * |reference|
atol: 5e-5  # covers float32 rounding in sums that nearly cancel
margin: 0.02  # speedups within 2% of 1 count as the same

currents:
  arms: [gather, sparse, fused]
  cases:  # a list of values is a sweep
    - {label: "v1-b{batch}", device: cuda, batch: [1, 8, 32]}
    - {label: "v1-forward-b{batch}", device: cuda, batch: [1, 8, 32], backward: false}
    - label: "small-b{batch}"
      device: cpu
      neurons: 10000
      edges: 1000000
      batch: [1, 8, 32]
      calls: 5
    - {label: small-forward-b8, device: cpu, neurons: 10000, edges: 1000000, backward: false, calls: 16}
