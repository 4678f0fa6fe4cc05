// The weighted residuals of one stamp, and their Jacobian if it is asked for.
#pragma once

#include "model.h"

INLINE void evaluate_stamp(const EvaluationJob& job, long long row) {
  const Stamp stamp(job.stamps, job.rows[row]);
  Vector q, slopes;
  EACH(k) q[k] = job.variables[row * kVariables + k];
  const Dipole dipole(q);
  Real* residuals = job.residuals + row * stamp.observations;
  if (!job.jacobian) {
    EACH_OWN_OBSERVATION(at, stamp) residuals[at] = dipole.residual(stamp, at, slopes);
    return;
  }
  EACH_OWN_OBSERVATION(at, stamp) {
    residuals[at] = dipole.residual(stamp, at, slopes);
    EACH(k) job.jacobian[(row * kVariables + k) * stamp.observations + at] = slopes[k];
  }
}
