// The output checker, on a device.
//
// The oracle has the last word on every element, but can afford only samples. So each output is
// also compared whole with a witness's: the reference kernels', or where those would take too long,
// the first candidate's. The elements that differ most are put to the oracle too. An inexact
// witness thus fails no right kernel, and a fault in a single element still shows.
#pragma once

#include <optional>
#include <vector>

#include "schedule/computation.h"
#include "search/check/cases.h"
#include "search/measure/worker/machine/machine.h"

namespace tilewright::worker {

class WrongResult : public Error {
 public:
  using Error::Error;
};

class OutputChecker {
 public:
  struct FoundCase {
    Patterns patterns;
    /// Nothing for an exact computation, whose witness has the last word.
    std::optional<CheckCase> oracle;
    /// Whether it has the further samples of a case that the reference kernels do not run in.
    bool has_more_samples = false;
  };
  using Cases = std::vector<FoundCase>;

  /// The part of the work that needs no device. Throws Error.
  static Cases cases_of(const Computation& computation, std::span<const int64_t> sizes);

  /// Finds the cases, and runs `reference` in the first, and in as many others as is quick. It may
  /// be empty, unless the computation is exact. Of `plan`, only the tensors are used. Throws Error.
  /// `found` are the cases, if they were found ahead.
  OutputChecker(Machine& machine, const Computation& computation, std::span<const int64_t> sizes,
                const kir::Plan& plan, const Launch& reference, Cases found = {});

  /// For another checker of the same problem, with all that the oracle has learnt.
  Cases release_cases() &&;

  /// In one case; zero if it has not run.
  double reference_microseconds() const { return reference_microseconds_; }

  /// Launches once in each case, and in some twice, on outputs that are filled with one of
  /// kPoisons. `before` and `after` get that too. Returns the microseconds of the second launch.
  /// `launched` is called once only the host has work left. Throws WrongResult.
  double check(
      const Launch& launch, const std::function<void(std::byte poison)>& before,
      const std::function<void(std::byte poison)>& after,
      const std::function<void()>& launched = [] {});

  /// The same for a library's call, in the first case alone. A library may round partial sums to
  /// the output's type and approximate its functions, so this looks only for a call that computes
  /// something else.
  double check_roughly(const Launch& launch);

 private:
  struct Witnessed {
    DeviceTensor tensor;
    /// The rows that are written, which are fewer than all only by a Global::row_count.
    Placement written;
  };
  /// Some elements of an output, as one launch has left them.
  struct Reading {
    size_t output = 0;
    std::vector<int64_t> positions;
    std::vector<Scalar> values;
    /// How many of all its elements differ from the witness's.
    int64_t differing = 0;
    /// A share of each value and of the output's typical one.
    double slack = 0;
  };
  struct Case : FoundCase {
    /// Empty if it borrows those of the first case.
    std::vector<DeviceTensor> inputs;
    /// Empty while there is none.
    std::vector<Witnessed> witness;
    /// Those that the oracle has yet to judge.
    std::vector<Reading> suspects;
  };

  std::vector<void*> tensors_for(size_t which);
  void fill(const std::vector<DeviceTensor>& inputs, const Patterns& patterns) const;
  double run(size_t which, const Launch& launch, std::byte poison);
  void take_as_witness(Case& each, std::vector<Placement> written) const;
  /// Judges the samples, and notes the suspects.
  void examine(Case& each, size_t output, double slack);
  /// Runs `launches`, and then judges the suspects of all the cases at once.
  void judge_after(const std::function<void()>& launches, const std::function<void()>& launched);
  void judge_suspects(Case& each) const;
  void judge(Case& each, const Reading& reading, size_t first, size_t count) const;
  [[noreturn]] void convict(const Reading& reading, size_t which, const Enclosure& allowed) const;
  void require_no_strays(const Case& each, std::byte poison) const;

  Machine& machine_;
  std::vector<Case> cases_;
  std::vector<DeviceTensor> actual_;
  /// Whether the tensors are so large that the later cases keep none of their own.
  bool is_lean_ = false;
  /// The case whose values the inputs of the first case hold.
  size_t filled_ = 0;
  double reference_microseconds_ = 0;
};

}  // namespace tilewright::worker
