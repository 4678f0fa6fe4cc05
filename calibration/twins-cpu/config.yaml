workloads: [twins-01, twins-02, twins-03, twins-04, twins-05, twins-06, twins-07,
  twins-08, twins-09, twins-10, twins-11, twins-12, twins-13, twins-14, twins-15,
  twins-16, twins-17, twins-18, twins-19, twins-20]
device: auto
gpus: [0]
allow_busy_gpu: false
rounds: 6
warmups: 3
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
control: false
require_speedup: null
twins-01:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-02:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-03:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-04:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-05:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-06:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-07:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-08:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-09:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-10:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-11:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-12:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-13:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-14:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-15:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-16:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-17:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-18:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-19:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
twins-20:
  file: roots.py
  arms:
  - {name: twin, use: newton, role: baseline}
  - {name: newton}
  cases:
  - {label: short, size: 4096}
  - {label: long, size: 4000000, device: cuda}
  - {label: long, size: 100000, device: cpu}
