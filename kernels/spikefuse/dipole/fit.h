// One stamp from its pixels to its result fields.
#pragma once

#include "covariance.h"
#include "start.h"

struct Census {
  int valid, weighted, unusable;
};

INLINE Census count_pixels(const Stamp& stamp, const bool* mask) {
  int counts[3] = {};
  EACH_OWN_OBSERVATION(at, stamp) {
    const bool valid = !mask || mask[at];
    counts[0] += valid;
    counts[1] += stamp.weights[at] != 0;
    counts[2] += valid && !isfinite(stamp.image[at]);
  }
  team::reduce(counts, team::Sum());
  return {counts[0], counts[1], counts[2]};
}

struct Squares {
  Real chi, null;
};

INLINE Squares store_residuals(const Stamp& stamp, const Dipole& dipole, Real* residuals) {
  double sums[2] = {0, 0};
  EACH_OWN_OBSERVATION(at, stamp) {
    Vector unused;
    const Real value = stamp.value(at), miss = dipole.predict(stamp, at, unused) - value;
    const double r = stamp.weights[at] * miss, null = stamp.weights[at] * value;
    residuals[at] = miss;
    sums[0] = fma(r, r, sums[0]), sums[1] = fma(null, null, sums[1]);
  }
  team::reduce(sums, team::Sum());
  return {Real(sums[0]), Real(sums[1])};
}

// Into [-pi/2, pi/2).
INLINE Real wrapped(Real theta) {
  constexpr Real kPi = 3.141592653589793;
  const Real rest = fmod(theta + kPi / 2, kPi);
  return (rest < 0 ? rest + kPi : rest) - kPi / 2;
}

INLINE void fit_stamp(const FitJob& job, long long index) {
  const Results& out = job.results;
  const Stamp stamp(job.stamps, index);
  const Census census = count_pixels(stamp, job.stamps.mask[index]);
  if (census.unusable) {
    if (team::rank() == 0) out.status_code[index] = kActive;
    return;
  }
  Vector q;
  int evaluations;
  start(stamp, job.stamps.initial[index], q);
  const Status status = minimise(stamp, job.solver, q, evaluations);

  const Dipole dipole(q);
  Real* residuals = out.residuals + index * stamp.observations;
  const auto [chi, null] = store_residuals(stamp, dipole, residuals);
  const bool converged = status <= kConvergedGradient, comparable = isfinite(chi) && isfinite(null);
  const int freedom = census.weighted - kVariables;
  const double reduced = freedom > 0 ? double(chi) / freedom : not_a_number();
  Triangle covariance = {};
  Reason reason = !converged     ? kNotConverged
                  : freedom <= 0 ? kNoFreedom
                                 : covariance_at(stamp, dipole, covariance);
  if (team::rank()) return;

  UNROLLED
  for (int at = 0; at < kTriangle; ++at) covariance[at] *= job.has_variance ? 1 : reduced;
  EACH(k) if (reason == kValid && !isfinite(covariance[upper(k, k)])) reason = kBadVariance;
  const Real shown = reason == kValid ? 1 : not_a_number();
  q[1] = dipole.sigma[0], q[2] = dipole.sigma[1], q[3] = wrapped(q[3]);
  EACH(i) {
    const long long row = index * kVariables + i;
    out.parameters[row] = q[i];
    out.standard_errors[row] = shown * sqrt(covariance[upper(i, i)]);
    Real* entries = out.covariance + row * kVariables;
    EACH(j) entries[j] = shown * covariance[i < j ? upper(i, j) : upper(j, i)];
  }
  out.status_code[index] = status, out.converged[index] = converged;
  out.uncertainty_code[index] = reason, out.uncertainty_valid[index] = reason == kValid;
  out.evaluations[index] = evaluations;
  out.valid_pixel_count[index] = census.valid;
  out.valid_pixel_fraction[index] = double(census.valid) / stamp.observations;
  out.degrees_of_freedom[index] = freedom;
  out.chi_square[index] = chi, out.residual_norm[index] = sqrt(chi);
  out.reduced_chi_square[index] = reduced;
  out.null_chi_square[index] = null;
  out.delta_chi_square[index] = comparable ? null - chi : not_a_number();
  out.fractional_null_improvement[index] =
      comparable && null > 0 ? 1 - double(chi) / null : not_a_number();
}
