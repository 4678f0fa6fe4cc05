# The full sweeps. Cases without a size have that of the V1 model.
device: cuda
warmups: 10

currents:
  arms: [gather, sparse, fused]
  cases:
    - label: "v1-b{batch}"
      batch: [1, 8, 32]
      arms: [gather, sparse, per_receptor, fused]
    - {label: "v1-forward-b{batch}", batch: [1, 8, 32], backward: false}
    - {label: v1-float16-b8, dtype: float16}
    - {label: v1-random-types-b8, types: random}
    # FlyWire's left hemisphere is not ours to ship; README.md says where to get it.
    - label: "flywire-b{batch}"
      network: data/left_synaptic_matrix.npz
      optional: true
      note: >-
        Wiring from the left hemisphere of FlyWire 783 (FlyWire Consortium; Dorkenwald et al. 2024,
        Schlegel et al. 2024). Signs, types, delays and spikes are synthetic.
      batch: [1, 8, 32]
