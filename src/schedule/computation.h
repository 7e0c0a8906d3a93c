// What a workload computes, as all that checks, times and launches its kernels needs to know it.
// Loop nests are one kind of computation, and each operator in operators/ is another.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frontend/workload.h"
#include "ir/plan.h"
#include "ir/target.h"
#include "ir/tensor.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// For each input, a flat block whose repetition gives its elements in row-major order.
using Patterns = std::vector<Tensor>;

/// Gives the element at a row-major position, of one of several tensors.
using ElementReader = std::function<Scalar(size_t tensor, int64_t position)>;

/// `sizes` are always a value for each ranged size.
class Computation {
 public:
  explicit Computation(Workload workload) : workload_(std::move(workload)) {}
  virtual ~Computation() = default;

  const Workload& workload() const { return workload_; }
  /// Unscheduled. Whatever the kind, it has the sizes and the tensors.
  const Program& program() const { return impl_of(workload_).program; }

  /// The outputs, computed in order on the host. One with a Global::row_count has only those rows.
  virtual std::vector<Tensor> evaluate(std::span<const Tensor> inputs,
                                       std::span<const int64_t> sizes) const = 0;
  /// What a launch's outputs report to be wrong with the caller's inputs, if anything.
  virtual std::optional<std::string> complaint(const ElementReader& /*inputs*/,
                                               const ElementReader& /*outputs*/,
                                               std::span<const int64_t> /*sizes*/) const {
    return std::nullopt;
  }
  /// False for an output of which the data decides how much is written.
  virtual bool is_written_whole(BufferId /*output*/) const { return true; }
  /// Whether the output may be the very memory of the input.
  virtual bool may_run_in_place(BufferId input, BufferId output) const = 0;

  /// Inputs on which a reduction is exact in any order. The first are also valid inputs of a
  /// user's.
  virtual std::vector<Patterns> check_cases(std::span<const int64_t> sizes,
                                            std::uint64_t seed) const = 0;
  /// Whether all right kernels give the same values for those. If not, search/check finds the
  /// inputs to check on, and bounds the values.
  virtual bool is_exact() const = 0;
  /// The inputs that a kernel is timed on.
  virtual Patterns timing_case(std::span<const int64_t> sizes) const = 0;

  /// The kernels of a finished schedule. Throws ScheduleError.
  virtual kir::Plan lower(const Schedule& schedule) const = 0;
  /// Plain kernels, with whose outputs a candidate's are compared.
  virtual kir::Plan reference(const Target& target) const = 0;

 private:
  Workload workload_;
};

}  // namespace tilewright
