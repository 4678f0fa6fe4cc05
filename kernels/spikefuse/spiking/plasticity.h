// The arguments of an STDP step, on either device. The includer defines Long and SPIKE.
#pragma once

struct Side {
  const SPIKE* spikes;
  const float* trace;
  float* next_trace;
  Long size;
};

struct Rule {
  double decay, potentiation, depression, lowest, highest;
};
