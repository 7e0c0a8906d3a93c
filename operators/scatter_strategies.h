// The ways to carry out a scatter (docs/internals/architecture.md).
#pragma once

#include <functional>
#include <string_view>

#include "operators/accumulators.h"
#include "operators/scatter_problem.h"

namespace tilewright::operators {

struct ScatterStrategy {
  std::string_view name;
  /// Whether it gives the right result for this problem on this target. Null if it always does.
  bool (*applies)(const ScatterProblem& problem);
  /// False if it would leave a large input to few threads, or waste memory. Null if it never would.
  bool (*is_parallel)(const ScatterProblem& problem);
  /// Takes its decisions, and adds its kernels.
  void (*write)(const ScatterProblem& problem);
};

extern const ScatterStrategy kSharedScatter;                                // scatter_shared.cc
extern const ScatterStrategy kWinnerScatter, kAtomicScatter, kLineScatter;  // scatter_global.cc
extern const ScatterStrategy kSortedScatter;                                // scatter_sorted.cc
extern const ScatterStrategy kOwnerScatter, kCopiesScatter;                 // scatter_cpu.cc

// ---- The kernels that go over every element of `out`, before and after the updates ----

class ElementPasses {
 public:
  /// Takes the decision `vector`.
  explicit ElementPasses(const ScatterProblem& problem);

  /// One of these two comes first, and also clears `status`.
  void copy_data() const;
  Memory fill(const Accumulator::Field& field) const;

  using Result = std::function<Expr(KernelBuilder&, const Expr& data, const Expr& held)>;
  /// Writes each element of `out`, from that of `data` and of `field`. The result may read at
  /// random within `gathered_bytes`.
  void finish(const Memory& field, const Result& result, double gathered_bytes = 0) const;

 private:
  using Run = std::function<void(const Expr& first, int64_t width)>;
  KernelBuilder begin(std::string name) const;
  void for_own_run(KernelBuilder& b, const Run& run) const;

  const ScatterProblem& problem_;
  int64_t width_;
};

void clear_status(KernelBuilder& b, const ScatterProblem& problem);
/// Sets `count` elements from `first`, a multiple of that, by the widest accesses.
void fill_run(KernelBuilder& b, const kir::Address& first, int64_t count, const Expr& value);
/// Likewise with a value for each.
void store_results(KernelBuilder& b, const kir::Address& first, int64_t count,
                   const std::function<Expr(const Expr& item)>& result);

}  // namespace tilewright::operators
