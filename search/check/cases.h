// The cases that a kernel is checked in. They are found by trial: inputs are drawn, the oracle
// samples the outputs, and a case is kept if its samples are sharp and show something new.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "search/check/oracle.h"
#include "support/random.h"

namespace tilewright {

/// Values for all the inputs, and what is known of the outputs for them.
class CheckCase {
 public:
  CheckCase(std::shared_ptr<const Statements> statements, Patterns patterns);

  const Patterns& patterns() const { return patterns_; }
  /// The row-major positions in an output at which every kernel is checked.
  const std::vector<int64_t>& samples(size_t output) const { return outputs_[output].samples; }

  /// Samples each output further, for about so much of the oracle's work in all. Throws OverBudget
  /// if the first element takes it past `limit`.
  void sample(int64_t work, int64_t limit = std::numeric_limits<int64_t>::max());
  /// Makes an element that has looked suspect one of the samples, if there is room.
  void keep(size_t output, int64_t position);
  /// What a right kernel may put in those elements.
  std::vector<Enclosure> allowed(size_t output, std::span<const int64_t> positions);
  int64_t work() const { return oracle_->work(); }

  /// What the samples of one output have come to.
  struct Evidence {
    /// How many are sharp, and how many of those follow the inputs.
    int64_t sharp = 0;
    int64_t telling = 0;
    /// How many are finite and not zero, and how many must be infinite.
    int64_t finite = 0;
    int64_t infinite = 0;
    /// The marks that have reached a sharp one.
    Marks marks = 0;
    /// The upper quartile of the magnitudes that are finite and not zero, or else 1.
    double typical = 1;
  };
  const Evidence& evidence(size_t output) const { return outputs_[output].evidence; }
  size_t outputs() const { return outputs_.size(); }
  /// The marks of the program that reach no sharp sample.
  Marks unseen() const;
  const Oracle& oracle() const { return *oracle_; }

 private:
  struct Output {
    BufferId buffer{};
    std::vector<int64_t> samples;
    /// How many of them in a row lie in one row of the output.
    int64_t in_a_row = 4;
    Evidence evidence;
  };

  void draw_samples(Output& output, int64_t count);
  void weigh(Output& output);

  std::shared_ptr<const Statements> statements_;
  Patterns patterns_;
  std::unique_ptr<Oracle> oracle_;
  std::vector<Output> outputs_;
  Random random_{0};
};

/// The cases for an unscheduled program of loop nests, the first of whole numbers. The same
/// arguments give the same cases. Throws Error if they cannot vouch for an output, neither
/// at these sizes nor at larger ones: a range may well begin with a variance of one value.
std::vector<CheckCase> find_cases(const Program& program, std::span<const int64_t> sizes,
                                  std::uint64_t seed);

/// Such as "C[9, 5] is 211 instead of 212".
std::string describe_miss(std::string_view element, double actual, const Enclosure& allowed);

}  // namespace tilewright
