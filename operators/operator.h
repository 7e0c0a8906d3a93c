// Computations whose addresses depend on the data, so that no loop schedule expresses them. Their
// kernels are written in the kernel IR, and their traces hold decisions alone.
#pragma once

#include <memory>

#include "operators/design.h"
#include "schedule/computation.h"
#include "tilewright/extension.h"

namespace tilewright {

class Operator : public Computation {
 public:
  using Computation::Computation;

  /// Takes every decision, by the schedule's chooser. Throws ScheduleError.
  void decide(Schedule& schedule) const;
  /// These two read the decisions from the trace. One that is missing takes its first option.
  Estimate estimate(const Schedule& schedule, std::span<const int64_t> sizes) const;
  kir::Plan lower(const Schedule& schedule) const final;

  kir::Plan reference(const Target& target) const final;
  bool is_exact() const final { return true; }

  /// Takes decisions, and writes the kernels that follow from them.
  virtual void write(operators::Design& design) const = 0;

 private:
  /// Must share no code with `write`, whose kernels are checked against it.
  virtual void write_reference(operators::Design& design) const = 0;

  operators::Design replayed(const Schedule& schedule, std::span<const int64_t> sizes) const;
};

/// Null for a workload of loop nests.
std::shared_ptr<const Operator> operator_of(const Workload& workload);

// Each has a file of its own, and a line in `operator_of`.
std::shared_ptr<const Operator> make_scatter(const Workload& workload);
std::shared_ptr<const Operator> make_argwhere(const Workload& workload);

}  // namespace tilewright
