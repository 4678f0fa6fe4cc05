// Advances all trials of a model to the position `end`, or until the time or a log runs out.
// GENERATED names the model's header, whose `run` takes one trial through its steps with the parts
// below. A worker is an OpenMP thread. It updates its neurons in vectorised tiles that stay in the
// cache, and runs the synapses onto them in order, so nothing but the spikes needs to be atomic.
#ifdef GENERATED

#include "arguments.h"
#include "noise.h"
#include "worker.h"
// The order matters: these use the worker.
#include "common.h"
#include "delivery.h"
#include GENERATED

__attribute__((noinline)) static void work(const engine::Arguments& arguments, int thread) {
  const engine::Launch& launch = arguments.launch;
  engine::Worker worker(launch, thread);
  for (worker.trial = worker.group; worker.trial < launch.trials; worker.trial += launch.groups)
    if (!engine::run(worker, arguments)) break;
}

extern "C" void advance(const engine::Arguments* given, engine::Outcome* outcome) {
  const engine::Arguments arguments = *given;
  const int threads = arguments.launch.groups * arguments.launch.workers;
  engine::on_threads(threads, outcome, [&](int thread) { work(arguments, thread); });
}

#endif
