// The working type and the constants of one step, in the order of model.py.
#pragma once

#ifndef REAL
#define REAL float
#endif
using Real = REAL;

struct Coefficients {
  Real gd, c0, cg, cv, threshold, reset, kick, synapse, rest;
};
