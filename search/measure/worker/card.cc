#include "search/measure/worker/card.h"

#include <algorithm>

#include "frontend/workload.h"
#include "search/measure/worker/cublaslt.h"
#include "search/measure/worker/cudnn.h"

namespace tilewright::worker {

Card::Card(const Target& target)
    : compiling_(std::async(std::launch::async, ArrayKernels::compile, target.arch)),
      device_(target),
      current_(device_.context()),
      arrays_(device_.stream(), compiling_.get()) {}

int64_t Card::rotated_bytes() const {
  constexpr int64_t kLeastBytes = 200'000'000;
  return std::max(kLeastBytes, 3 * device_.target().l2_bytes);
}

Replayable Card::replayable(Series series, double microseconds) const {
  const int64_t launches = launches_per_replay(series.microseconds, series.copies, microseconds);
  const auto timer_of = [&](bool with_series) {
    const auto graph = std::make_shared<const Graph>(device_.stream(), [&] {
      for (int64_t i = 0; i < launches; ++i) {
        if (series.apart) arrays_.launch_unrelated();
        if (with_series) series.launch(i);
      }
    });
    return [this, graph] { return device_.time([&] { graph->replay(device_.stream()); }); };
  };
  if (!series.apart) return {launches, timer_of(true)};
  return {launches, [all = timer_of(true), unrelated = timer_of(false)] {
            const double together = all();
            return std::max(together - unrelated(), 0.0);
          }};
}

VendorCalls Card::library_calls(const Workload& workload, const VendorProblem& problem) const {
  const Workload::Impl& impl = impl_of(workload);
  return impl.matmul ? cublaslt_calls(*this, *impl.matmul, problem)
                     : cudnn_calls(*this, impl.conv2d.value(), problem);
}

}  // namespace tilewright::worker
