// Checking that a schedule computes what its workload does.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <exception>
#include <vector>

#include "analysis/dataflow.h"
#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "ir/verify.h"
#include "schedule/queries.h"
#include "tests/support/tensors.h"

namespace tilewright::testing {

/// With each loop that carries no reduction running backwards. Any of them may be bound to parallel
/// units, so their order must not matter.
inline Program with_loops_reversed(Program program) {
  std::vector<LoopPtr> independent;
  walk(program, [&](const Stmt& stmt, const Position&) {
    const auto* loop = std::get_if<LoopPtr>(&stmt);
    if (loop == nullptr) return;
    const auto reduces = [&](const BlockSite& block) { return feeds_reduction(**loop, *block); };
    if (std::ranges::none_of(blocks_under(program, (*loop)->id), reduces)) {
      independent.push_back(*loop);
    }
  });
  Substitution backwards;
  for (const LoopPtr& loop : independent) backwards.set(loop->var, loop->extent - 1 - loop->var);
  program.body = substitute(program.body, backwards);
  return program;
}

/// A workload's result on small integers, whose sums are exact in any order.
class Meaning {
 public:
  explicit Meaning(const Workload& workload, std::uint64_t seed = 1) {
    const Program& program = impl_of(workload).program;
    Random random(seed);
    for (const Var& size : program.sizes) {
      sizes_.push_back(random.between(size.range().min, size.range().max));
    }
    for (const BufferId id : program.with_role(BufferRole::kInput)) {
      inputs_.push_back(
          small_integers(program.buffer(id).type, shape_of(program, id, sizes_), random));
    }
    outputs_ = outputs_of(program);
  }

  ::testing::AssertionResult is_kept_by(const Schedule& schedule) const {
    const auto failure = [&](std::string_view reason) {
      return ::testing::AssertionFailure() << reason << "\n" << schedule.trace() << schedule.ir();
    };
    const Program& program = program_of(schedule);
    try {
      verify(program);
      if (outputs_of(program) != outputs_) return failure("the result differs");
      if (outputs_of(with_loops_reversed(program)) != outputs_) {
        return failure("the result depends on the order of a loop");
      }
    } catch (const std::exception& error) {
      return failure(error.what());
    }
    return ::testing::AssertionSuccess();
  }

 private:
  std::vector<std::vector<double>> outputs_of(const Program& program) const {
    std::vector<std::vector<double>> outputs;
    for (const Tensor& output : evaluate(program, inputs_, sizes_)) {
      outputs.push_back(numbers_in(output));
    }
    return outputs;
  }

  std::vector<int64_t> sizes_;
  std::vector<Tensor> inputs_;
  std::vector<std::vector<double>> outputs_;
};

inline ::testing::AssertionResult keeps_its_meaning(const Schedule& schedule) {
  return Meaning(schedule.workload()).is_kept_by(schedule);
}

}  // namespace tilewright::testing
