# The full sweeps. To run one workload, add --config "workloads=[connectome]".
workloads: [currents, connectome, brunel, stdp, microcircuit, training, dipole, lif, layer, plasticity, similarity, sat, ternary]
device: cuda
rounds: 6
compile_time: true
warmups: 10

# Cases without a size have that of the V1 model.
currents:
  rounds: 4
  arms: [gather, sparse, fused]
  cases:
    - label: "v1-b{batch}"
      batch: [1, 8, 32]
      arms: [gather, sparse, per_receptor, fused]
    - {label: "v1-forward-b{batch}", batch: [1, 8, 32], backward: false, control: false}
    - {label: v1-float16-b8, dtype: float16, control: false}
    - {label: v1-random-types-b8, types: random, control: false}
    # FlyWire's left hemisphere is not ours to ship; README.md says where to get it.
    - label: "flywire-b{batch}"
      network: data/left_synaptic_matrix.npz
      optional: true
      control: false
      note: >-
        Wiring from the left hemisphere of FlyWire 783 (FlyWire Consortium; Dorkenwald et al. 2024,
        Schlegel et al. 2024). Signs, types, delays and spikes are synthetic.
      batch: [1, 8, 32]

# Cases without a network have the size of FlyWire 783.
connectome:
  timeout_seconds: 1200  # for Brian2CUDA's build, where there are few cores
  rounds: 4  # Brian2CUDA takes long to set up in each
  warmups: 2
  calls: 1
  arms:
    - {name: graph, warmups: 1}
    - {name: compiled, warmups: 1}
    # Each call of this is a fresh process, which loads the whole network. connectome.yaml has Brian2.
    - &swept
      name: brian2cuda
      screen: true
      options: {partitions: [1, 4, 16]}  # its set-up grows with the partitions times the neurons
      warmups: 0
      probes: false
    # Each variant needs a build of its own, and each call loads the network anew.
    - &genn
      name: genn
      screen: true
      options: {threads_per_spike: [0, 8, 32]}
      warmups: 0
      probes: false
    - fused
  cases:
    - {label: brain}
    - {label: brain-30, call: simulate, trials: 30, arms: [compiled, genn, fused]}
    - {label: brain-30-states, trials: 30, arms: [compiled, fused], control: false}
    - {label: busy, scattered: 3000, arms: [compiled, genn, fused]}
    # Every neuron is activated, and the synapses raise its rate to 5 Hz. The rate is steady within
    # 20 ms, and the references for a whole second would take ten minutes.
    - {label: brain-5hz, scattered: 138639, rate_hz: 4.7, duration_s: 0.2, arms: [compiled, genn, fused], control: false}
    - &screen {label: silence-200, call: silence-each, top: 200, trials: 30, arms: [fused], warmups: 1}
    - {<<: *screen, label: activate-all, call: activate-each, top: null, warmups: 0}
    - &loop {label: closed-loop, call: closed-loop, arms: [fused]}
    # These files are not ours to ship; README.md says where to get them.
    - &hemisphere
      label: flywire-left
      network: data/left_synaptic_matrix.npz
      network_neurons: data/left_root_id_to_index.csv
      network_signs: data/neurons.csv.gz
      arms: [compiled, fused]
      control: false
      optional: true
      note: >-
        Wiring and transmitters from the left hemisphere of FlyWire 783 (FlyWire Consortium;
        Dorkenwald et al. 2024, Schlegel et al. 2024, Eckstein et al. 2024). The stimulus is the 21
        sugar-sensing neurons.
      activate: >-
        720575940611875570 720575940612670570 720575940616885538 720575940617000768
        720575940617937543 720575940639259967 720575940621502051 720575940621754367
        720575940624963786 720575940628853239 720575940629176663 720575940630233916
        720575940630797113 720575940632425919 720575940632889389 720575940633143833
        720575940637568838 720575940638202345 720575940639198653 720575940639332736
        720575940640649691
    - {<<: *hemisphere, label: flywire-30, call: simulate, trials: 30, arms: [fused]}
    - {<<: [*screen, *hemisphere], label: flywire-silence-200}
    - {<<: [*screen, *hemisphere], label: flywire-activate-1000, call: activate-each, top: 1000, warmups: 0}
    - {<<: [*loop, *hemisphere], label: flywire-closed-loop}

# Delays are heterogeneous unless a case says otherwise.
brunel:
  rounds: 4
  timeout_seconds: 1200
  threads: 8  # to draw the largest network
  warmups: 2
  calls: 1
  arms:
    # `atomics` and `bundles` can be swept too, at a build for each variant.
    - &widely_swept {<<: *swept, options: {partitions: [1, 16, 64, 0]}}
    - &phases {name: brian2cuda_phases, use: brian2cuda, profile: true, warmups: 0}
    - *genn
    - fused
    - {name: fused_scatter, use: fused, options: {delivery: scatter}}
  cases:
    - {label: n1e4, neurons: 1e4}
    # Brian2CUDA takes minutes to set up 1e8 synapses, in every round.
    - {label: n1e5, neurons: 1e5, arms: [genn, fused, fused_scatter]}
    - {label: n1e6-short, neurons: 1e6, duration_s: 0.1, arms: [fused], control: false}
    - {label: "n1e4-{delays}", neurons: 1e4, delays: [homogeneous, narrow], arms: [fused]}

stdp:
  rounds: 4
  timeout_seconds: 1200
  warmups: 2
  calls: 1
  arms: [*widely_swept, *phases, {name: genn, warmups: 0, probes: false}, fused]
  cases:
    - {label: n1e4, input_count: 1e4, arms: [genn, fused]}
    - {label: n1e5, input_count: 1e5}
    - {label: n1e6, input_count: 1e6, arms: [genn, fused]}

# The gate's limits were measured beforehand, so no reference runs.
microcircuit:
  rounds: 4
  warmups: 1
  calls: 1
  energy_seconds: 2
  arms: [{name: genn, probes: false}, fused]
  cases:
    - {label: full}
    - {label: full-recorded, record: true, control: false}
    - {label: full-10s, duration_s: 10, warmups: 0, control: false}
    - {label: full-constant, background: constant}

# The size of the V1 model, for 500 steps at batch 8.
training:
  timeout_seconds: 600
  rounds: 4  # each takes well over a minute
  warmups: 2
  calls: 1
  arms:
    # The third is probed for all three, which share their code.
    - {name: eager, warmups: 1, probes: false}
    - {name: compiled, warmups: 1, probes: false}
    - {name: compiled_recompute, use: compiled, options: {recompute: true}, warmups: 1}
    - fused
    - {name: fused_recompute, use: fused, options: {recompute: true}}
  cases:
    - {label: v1-fp32}
    - {label: v1-fp16, dtype: float16, arms: [compiled, compiled_recompute, fused, fused_recompute]}

# Under the classic protocol.
dipole:
  process_per_sample: true
  warmups: 2
  calls: 1
  min_sample_seconds: 0
  arms: [plain, cuphoton_cupy, cuphoton_cutile, fused, fused_jacobian]
  cases:
    - {label: "b{batch}", batch: [16, 256, 4096]}
    - {label: noisy, noise: 0.2, arms: [plain, cuphoton_cupy, fused], control: false}

lif:
  rounds: 4
  cases:
    - {label: headline, arms: [steps, compiled, fused]}
    - &currents {label: currents, input: currents, decay: 0.5, refractory_steps: 0, arms: [compiled_currents, spikingjelly, fused]}
    - {<<: *currents, label: currents-backward, neurons: 1048576, backward: true}

layer:
  rounds: 4
  warmups: 2
  timeout_seconds: 900  # to compile the unrolled steps
  arms: [eager, compiled, spikingjelly, snntorch, fused, {name: fused_compiled, use: fused, options: {compile: true}}]
  cases:
    - {label: headline}
    - {label: recurrent, recurrent: true, control: false}

plasticity:
  rounds: 4
  arms: [compiled, events, compiled_events, fused]
  cases:
    - {label: headline}
    - {label: one-step, steps: 1}

similarity:
  rounds: 4
  warmups: 3
  arms: [stock, prenormalised, fused]
  cases:
    - {label: headline}
    - {label: "q{queries}", queries: [16, 1024], control: false}

sat:
  rounds: 4
  threads: 1024  # all that there are, for `all_cores` and for `solve` itself
  warmups: 1
  calls: 1
  arms:
    - one_core
    - all_cores
    - {name: python_sat, screen: true, options: {solver: [minisat22, minicard, kissat404, cadical153]}}
    - fused
    - warm_gpu
  cases:  # the time to a model, from easy to hard, and then the rate of flips
    - {label: "n{variables}", goal: model, variables: [20, 100], formulas: 128}
    # SATLIB's formula is not ours to ship; README.md says where to get it.
    - &uf250
      label: solution
      goal: model
      formula: data/uf250-01.cnf
      optional: true
      note: uf250-01 is from SATLIB (Hoos and Stützle 2000).
    - &unfinished
      label: n2000
      goal: model
      variables: 2000
      arms: [all_cores, fused, warm_gpu]
      note: python-sat is left out, since its solvers need seconds or more for each formula.
    - {<<: *unfinished, label: 5sat-n200, clause_length: 5, variables: 200}
    - {<<: *unfinished, label: 7sat-n110, clause_length: 7, variables: 110, formulas: 8}
    - {<<: *uf250, label: headline, goal: flips, arms: [one_core, all_cores, fused]}
    - {<<: *uf250, label: per-flip, goal: flips, flips: 250, arms: [per_flip, fused], control: false}
    - {label: generated, flips: 250, arms: [all_cores, fused], control: false}

ternary:
  rounds: 4
  arms: [unpacked, fused]
  cases:
    - {label: headline}
    - {label: n16, vectors: 16, control: false}
    - {label: one-layer, layers: 1}
    - {label: "n{vectors}", vectors: [128, 512, 4096], layers: 1, control: false}
    - {label: float32-n512, dtype: float32, vectors: 512, layers: 1, control: false}
    - label: float16-coarse
      dtype: float16
      coarse: true
      arms: [{name: gemlite, env: {TRITON_CACHE_AUTOTUNING: 1}}, fused]
