# The defaults. Edit them, or override some in a file of your own; see README.md beside this one.
workloads: [currents, connectome, dipole]  # any of the sections below
device: auto  # auto takes the GPU if there is one; cuda insists on it; cpu never looks
gpus: [0]  # each gets its own comparisons; numbered within CUDA_VISIBLE_DEVICES
allow_busy_gpu: false  # true: measure beside other processes, and say so in the report

rounds: auto  # until each verdict is decided; a number, best an even one, gives a narrower interval
time_limit_seconds: null  # for `auto`; null is 20, or 300 where a speedup is required
compile_time: false  # true: start with the compilers' caches empty, so that it can be measured
warmups: 3  # untimed calls before each sample
calls: 3  # timed calls in each sample, at least
min_sample_seconds: 0.05  # calls are repeated until a sample lasts this long; 0 turns that off
energy_seconds: 0  # 2 or more: call each arm for that much longer, and read the GPU's energy counter
l2: warm  # flushed: empty the GPU's L2 cache before each call, as when other work runs between
clock: wall  # device: judge by CUDA events, which leave out the final wait for the GPU
threads: 4  # CPUs for a timed process, or as many as are allowed if that is fewer
process_per_sample: false  # true: no case can affect another, at seconds of start-up per sample
timeout_seconds: 300  # for one sample, with its set-up
explain: true  # profile each arm after its first sample, to say why it takes its time
memory_limit_gib: null  # cap on torch's and CuPy's GPU memory pools, to see what fits a smaller card

# A value passes if |value - reference| <= atol + rtol * |reference|.
rtol: null  # null derives it for each field from stock code's own error
atol: null  # likewise; set both to allow less accuracy than stock code has
strict: false  # true: a finding, such as a fault at a neighbouring size, fails the arm
trust_clock: false  # true: believe the time that a fused arm reports in SelfTimed
check_seed: null  # of the gate's second inputs; set the one that a failure names to replay it
margin: 0.02  # speedups within 2% of 1 count as the same
control: true  # time a second copy of one arm, which shows whether the machine is too noisy
require_speedup: null  # for CI: fail unless each fused arm's whole interval reaches this

# An arm costs a process in each round, and seconds more if it loads torch. So the default set has
# only its fastest stock arms; gpu.yaml and each workload's own file have more.
currents:
  arms: [gather, fused]
  cases:  # a list of values is a sweep
    - {label: "v1-b{batch}", device: cuda, batch: [1, 8, 32]}
    - {label: small-b8, device: cpu, neurons: 10000, edges: 1000000, control: false}

connectome:
  trust_clock: true  # only a closed loop reports its own time, the mean of its many short calls
  cases:
    - {label: brain, device: cuda, arms: [compiled, fused], warmups: 1, calls: 1}
    - {label: small, device: cpu, neurons: 10000, duration_s: 0.1, arms: [eager, fused], warmups: 1, calls: 1}

brunel:
  arms: [fused]  # the Brian arms take minutes to build; brunel-stdp.yaml and gpu.yaml have them
  cases:
    - {label: n1e4, neurons: 1e4}

stdp:
  arms: [fused]
  cases:
    - {label: n1e5, input_count: 1e5}

microcircuit:
  warmups: 0  # an arm's set-up ends with the recipe's warm-up
  calls: 1
  arms: [fused]  # microcircuit.yaml has NEST
  cases:
    - {label: full, device: cuda, energy_seconds: 2}
    - {label: tenth, device: cpu, scale: 0.1, in_degree_scale: 0.1, record: true}

# A section with a `script` starts from these settings too, apart from the cases.
brian:
  # Each call is a new process, which reports the time of its simulation loop.
  trust_clock: true
  warmups: 0
  calls: 1
  min_sample_seconds: 0
  explain: false
  rounds: 4
  timeout_seconds: 1800  # also for a build
  arms:
    - {name: brian2, screen: true, options: {openmp: [false, true]}, probes: false}
    - {name: brian2cuda, screen: true, options: {partitions: [1, 16, 64, 0]}, probes: false}
    - {name: fused, probes: false}
    - {name: brian2_phases, use: brian2, profile: true}
    - {name: brian2cuda_phases, use: brian2cuda, profile: true}
    - {name: fused_phases, use: fused, profile: true}
  cases:  # brian.yaml and brian-cpu.yaml have all eight families
    - {label: cuba, family: cuba}

training:
  cases:
    - {label: v1-fp32, device: cuda, arms: [compiled, fused]}
    - {label: small, device: cpu, neurons: 2000, steps: 100, batch: 4, arms: [eager, fused]}

dipole:
  arms: [plain, fused]
  cases:  # only noise checks chi-square and covariance
    - {label: b256, device: cuda, warmups: 1, calls: 1}
    - {label: noisy-b16, batch: 16, noise: 0.2, warmups: 1, calls: 1}

lif:
  cases:
    - {label: headline, device: cuda, arms: [steps, compiled, fused]}
    - {label: small, device: cpu, neurons: 65536, arms: [eager, fused]}

layer:
  warmups: 1
  calls: 1
  arms: [eager, spikingjelly, snntorch, fused]  # `compiled` takes minutes to build
  cases:
    - {label: headline}

plasticity:
  clock: device
  cases:
    - {label: headline, device: cuda, arms: [compiled, compiled_events, fused]}
    - {label: small, device: cpu, pre: 1024, post: 1024, arms: [eager, events, fused]}

similarity:
  arms: [stock, prenormalised, fused]
  cases:
    - {label: headline, device: cuda}
    - {label: "q{queries}", device: cuda, queries: [16, 1024]}
    - {label: small, device: cpu, keys: 1e5, queries: 16, arms: [prenormalised, onednn, fused]}

sat:
  warmups: 1
  calls: 1
  cases:  # the time to a model; gpu.yaml and catalogue.yaml go from easy to hard
    - {label: 5sat-n200, device: cuda, goal: model, clause_length: 5, variables: 200, arms: [all_cores, fused, warm_gpu]}
    - {label: small, device: cpu, goal: model, variables: 100, arms: [one_core, python_sat, fused]}

ternary:
  clock: device
  l2: flushed
  arms: [unpacked, fused]
  cases:
    - {label: headline, device: cuda}
    - {label: n16, device: cuda, vectors: 16}
    - {label: small, device: cpu, rows: 2560, layers: 1, arms: [onednn, int4, fused]}
