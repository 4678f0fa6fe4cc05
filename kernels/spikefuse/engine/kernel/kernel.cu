// Advances all trials of a model to the position `end`, or until the time or a log runs out.
// GENERATED names the model's header, whose `run` takes one trial through its steps with the parts
// below. A worker is a block of BLOCK threads. State that only its owner touches stays in shared
// memory for the whole launch, and spikes pass through tagged boxes, so a step needs no launch and
// usually no grid barrier.
// Needs all blocks resident at once. Functions without a mark are the device's.
#ifdef GENERATED

#include "arguments.h"
#include "noise.h"
#include "worker.cuh"
// The order matters: these use the worker.
#include "common.h"
#include "delivery.cuh"
#include GENERATED

#ifdef BY_ADDRESS  // a large model has more arguments than a launch can carry
extern "C" __global__ void __launch_bounds__(BLOCK, 1) advance(const engine::Arguments* given) {
  const engine::Arguments& arguments = *given;
#else
extern "C" __global__ void __launch_bounds__(BLOCK, RESIDENT)
    advance(const UNCOPIED engine::Arguments arguments) {
#endif
  const engine::Launch& launch = arguments.launch;
  engine::Worker worker(launch);
  for (worker.trial = worker.group; worker.trial < launch.trials; worker.trial += launch.groups)
    if (!engine::run(worker, arguments)) break;
}

#endif
