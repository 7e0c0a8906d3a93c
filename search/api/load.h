// Finding the best kernels that a database has for a workload, and building them.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "database/store.h"
#include "ir/plan.h"
#include "search/measure/measurer.h"
#include "search/records/binaries.h"
#include "search/space/design_space.h"
#include "tilewright/kernel.h"

namespace tilewright {

/// The compiled kernels of one workload, and which of them serves which sizes.
struct Loaded {
  struct Part {
    Candidate candidate;
    /// The values of the ranged size at `axis`. Not looked at if there is only one part.
    std::vector<Interval> serves;
  };

  static Loaded of(Candidate candidate, Origin origin);

  /// The last part is right at every size of the workload, though others may be faster.
  const Candidate& largest() const { return parts.back().candidate; }
  /// A position in `parts`. The sizes must be within their ranges.
  size_t part_for(std::span<const int64_t> sizes) const;
  /// Verifies each part up to the largest sizes that it serves. Gives the first failure, or else
  /// the last part's time.
  Measurement verify(Measurer* measurer) const;

  std::vector<Part> parts;
  size_t axis = 0;
  Origin origin{};
  /// The card on which they were tuned, if they were; and the workload, if it has wider ranges.
  std::string card;
  std::optional<Workload> tuned_as;
  /// How many processors that card had.
  int64_t processors = 0;
};

/// The best of this very workload on this card, if there is one and it builds.
std::optional<Loaded> load_own(const DesignSpace& space, const Store& store,
                               Trust trust = Trust::kOwnCode);

/// That; else the best of a range that it lies in; else the same on another card of its
/// architecture, if valid here; else the default. Neither compiles what has a trusted binary.
Loaded load_best(const DesignSpace& space, const Store& store, Trust trust = Trust::kOwnCode);

/// The workload whose winners on this card `load_best` would take: itself, or a range that it lies
/// in. It builds nothing.
std::optional<Workload> tuned_cover(const DesignSpace& space, const Store& store);

/// The kernels of that workload, if there is one and they build. They have all been checked.
std::optional<Loaded> load_cover(const DesignSpace& space, const Store& store, Trust trust);

/// The architectures for which the workload, or a range that it lies in, has a winner.
std::set<std::string> tuned_architectures(const Workload& workload, const Store& store);

/// Leaves the subject with the binaries that `load_best` asks for, intact and this user's own, and
/// no others.
void settle_binaries(const DesignSpace& space, Store& store);

// What the command line and the Python package need of a Kernel, beyond its public calls.

/// As `load`, which has Trust::kAnyCode.
Kernel load(const Workload& workload, const Store& store, std::string_view target, Trust trust);

/// Those of `load_cover`, which take the sizes of the covering workload.
std::optional<Kernel> load_tuned(const Workload& workload, const Store& store,
                                 std::string_view target, Trust trust);

/// That of its largest sizes. It has the tensors and the sizes of every other.
const kir::Plan& plan_of(const Kernel& kernel);

/// Returns once the launches that this thread has queued on the stream have ended.
void wait_for(const Kernel& kernel, void* stream);

}  // namespace tilewright
