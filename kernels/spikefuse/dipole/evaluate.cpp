// Evaluates the rows from `first` to before `last`, with the job and the results of evaluate.cu.
// Needs -ffp-contract=off.
#include <omp.h>

#include "evaluate.h"

extern "C" void evaluate(const EvaluationJob* job, long long first, long long last,
                         long long threads) {
#pragma omp parallel for num_threads(threads ? threads : omp_get_max_threads())
  for (long long row = first; row < last; ++row) evaluate_stamp(*job, row);
}
