// Advances all trials of a model to the position `end`, or until the time or a log runs out.
// MODEL names the generated header, whose `run` takes one trial through its steps with the parts
// below. A worker is an OpenMP thread. It updates its neurons in vectorised tiles that stay in the
// cache, and runs the synapses onto them in order, so nothing but the spikes needs to be atomic.
#ifdef MODEL

#include <omp.h>

#include "arguments.h"
#include "noise.h"
#include "worker.h"
// The order matters: these use the worker.
#include "common.h"
#include "delivery.h"
#include MODEL

struct Outcome {
  long long threads;  // that OpenMP gave; with too few, nothing runs
  long long trapped;
};

__attribute__((noinline)) static void work(const engine::Arguments& arguments) {
  const engine::Launch& launch = arguments.launch;
  engine::Worker worker(launch, omp_get_thread_num());
  for (worker.trial = worker.group; worker.trial < launch.trials; worker.trial += launch.groups)
    if (!engine::run(worker, arguments)) break;
}

extern "C" void advance(const engine::Arguments* given, Outcome* outcome) {
  const engine::Arguments arguments = *given;
  const engine::Trapping trapping;
  const int threads = arguments.launch.groups * arguments.launch.workers;
  const int was_dynamic = omp_get_dynamic();
  omp_set_dynamic(0);
#pragma omp parallel num_threads(threads)
  {
    if (omp_get_thread_num() == 0) outcome->threads = omp_get_num_threads();
    const engine::WithoutSubnormals flushing;
    engine::Exit exit;
    exit.trapped = &outcome->trapped, engine::current_exit = &exit;
    if (omp_get_num_threads() == threads && !sigsetjmp(exit.place, 0)) work(arguments);
    engine::current_exit = nullptr;
  }
  omp_set_dynamic(was_dynamic);
}

#endif
