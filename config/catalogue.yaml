# The kernel catalogue on the CPU, at sizes that two cores can bear. gpu.yaml has the full sizes.
workloads: [lif, layer, plasticity]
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
