# Synaptic currents on the CPU, against both kinds of stock torch and against DPointNet, which needs
# the extra `bmtk`. gpu.yaml has the size of V1.
workloads: [currents]
device: cpu
rounds: 6
compile_time: true

currents:
  arms:
    - gather
    - sparse
    - bmtk
    - {name: bmtk_xla, use: bmtk, options: {xla: true}}
    - fused
  cases:
    - {label: "small-b{batch}", neurons: 10000, edges: 1000000, batch: [1, 8, 32]}
    - {label: small-forward-b8, neurons: 10000, edges: 1000000, backward: false}
