#include "search/measure/worker/card.h"

#include "runtime/device.h"

namespace tilewright::worker {

Card::Card(int device)
    : target(resolve_target(fmt::format("cuda:{}", device))),
      compiling(std::async(std::launch::async, compile_cuda, ArrayKernels::source(), target.arch)),
      context(device),
      current(context),
      stream(context),
      stopwatch(context),
      arrays(stream, compiling.get()) {}

}  // namespace tilewright::worker
