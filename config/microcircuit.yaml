# The cortical microcircuit at reduced scales on the CPU, against NEST with as many threads, and GeNN.
workloads: [microcircuit]
device: cpu
rounds: 4

microcircuit:
  arms: [{name: nest, probes: false}, {name: genn, probes: false}, fused]
  cases:
    - {label: tenth, scale: 0.1, in_degree_scale: 0.1, record: true}
    - {label: fifth-constant, scale: 0.2, in_degree_scale: 0.2, background: constant, record: true, control: false}
