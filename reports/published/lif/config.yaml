workloads: [lif]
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
