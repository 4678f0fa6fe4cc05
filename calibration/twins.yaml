# Twenty comparisons of one kernel with itself, in which every `faster` or `slower` is false.
control: false  # each is a control already

twins-01: &twins
  file: roots.py
  arms: [{name: twin, use: newton, role: baseline}, newton]
  cases:
    - {label: short, size: 4096}  # on a GPU, as fast as the host can launch
    - {label: long, size: 4000000, device: cuda}
    - {label: long, size: 100000, device: cpu}
twins-02: *twins
twins-03: *twins
twins-04: *twins
twins-05: *twins
twins-06: *twins
twins-07: *twins
twins-08: *twins
twins-09: *twins
twins-10: *twins
twins-11: *twins
twins-12: *twins
twins-13: *twins
twins-14: *twins
twins-15: *twins
twins-16: *twins
twins-17: *twins
twins-18: *twins
twins-19: *twins
twins-20: *twins
