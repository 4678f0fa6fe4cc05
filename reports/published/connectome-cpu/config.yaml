workloads: [connectome]
device: cpu
gpus: [0]
allow_busy_gpu: false
rounds: 6
time_limit_seconds: null
compile_time: true
warmups: 3
calls: 3
min_sample_seconds: 0.05
energy_seconds: 0.0
l2: warm
clock: wall
threads: 4
process_per_sample: false
timeout_seconds: 300.0
memory_limit_gib: null
rtol: null
atol: null
strict: false
trust_clock: false
explain: true
check_seed: null
margin: 0.02
control: true
require_speedup: null
slice: {}
connectome:
  warmups: 1
  calls: 1
  trust_clock: true
  arms:
  - {name: eager}
  - {name: brian2, warmups: 0}
  - name: brian2_openmp
    use: brian2
    options: {openmp: true}
    warmups: 0
  - {name: genn, probes: false, warmups: 0}
  - {name: fused}
  cases:
  - {label: brain}
  - label: brain-30-short
    trials: 30
    duration_s: 0.1
    arms: [eager, fused]
  - {label: busy, scattered: 3000}
  - label: brain-30
    call: simulate
    trials: 30
    arms: [fused]
    control: false
  - label: closed-loop
    call: closed-loop
    arms: [fused]
    control: false
  - {label: flywire-left, network: data/left_synaptic_matrix.npz, network_neurons: data/left_root_id_to_index.csv,
    network_signs: data/neurons.csv.gz, optional: true, note: 'Wiring and transmitters
      from the left hemisphere of FlyWire 783 (FlyWire Consortium; Dorkenwald et al.
      2024, Schlegel et al. 2024, Eckstein et al. 2024). The 21 sugar-sensing neurons
      are activated.', activate: 720575940611875570 720575940612670570 720575940616885538
      720575940617000768 720575940617937543 720575940639259967 720575940621502051
      720575940621754367 720575940624963786 720575940628853239 720575940629176663
      720575940630233916 720575940630797113 720575940632425919 720575940632889389
      720575940633143833 720575940637568838 720575940638202345 720575940639198653
      720575940639332736 720575940640649691}
  - label: flywire-silence-20
    network: data/left_synaptic_matrix.npz
    network_neurons: data/left_root_id_to_index.csv
    network_signs: data/neurons.csv.gz
    optional: true
    note: Wiring and transmitters from the left hemisphere of FlyWire 783 (FlyWire
      Consortium; Dorkenwald et al. 2024, Schlegel et al. 2024, Eckstein et al. 2024).
      The 21 sugar-sensing neurons are activated.
    activate: 720575940611875570 720575940612670570 720575940616885538 720575940617000768
      720575940617937543 720575940639259967 720575940621502051 720575940621754367
      720575940624963786 720575940628853239 720575940629176663 720575940630233916
      720575940630797113 720575940632425919 720575940632889389 720575940633143833
      720575940637568838 720575940638202345 720575940639198653 720575940639332736
      720575940640649691
    call: silence-each
    top: 20
    trials: 30
    arms: [fused]
    control: false
