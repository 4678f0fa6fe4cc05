// Fits the stamps from `first` to before `last`, with the job and the results of fit.cu.
// A thread takes one stamp at a time. Needs -ffp-contract=off.
#include <omp.h>

#include "fit.h"

extern "C" void fit(const FitJob* job, long long first, long long last, long long threads) {
#pragma omp parallel for num_threads(threads ? threads : omp_get_max_threads()) schedule(dynamic)
  for (long long index = first; index < last; ++index) fit_stamp(*job, index);
}
