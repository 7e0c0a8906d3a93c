#include "search/measure/worker/session.h"

#include <algorithm>
#include <memory>

#include "frontend/npy.h"
#include "frontend/workload.h"
#include "ir/tree.h"
#include "runtime/executable.h"
#include "search/measure/computations.h"
#include "support/log.h"

namespace tilewright::worker {
namespace {

using protocol::Step;

/// The microseconds for the heat that picks the vendor's entrant.
constexpr double kHeatBudget = 300e3;
/// That heat is among so many of the vendor's kernels, if they are this close to its fastest.
constexpr size_t kVendorsInHeat = 8;
constexpr double kVendorReach = 1.25;

/// The vendor may round partial sums to the output's type, and approximates its functions. It keeps
/// those kernels: this check is for a call that computes something else.
constexpr double kVendorNoise = 0x1p-5;

/// The limit for work on the device that should take no more than this.
Seconds limit_for(double microseconds) { return Seconds(2 + (microseconds * 1e-6)); }

/// Allows for a device that manages only a billion terms a second.
Seconds limit_for_reference(const Program& program) {
  double terms = 0;
  for (const BlockSite& block : blocks_of(program)) {
    double iterations = 1;
    for (const Iterator& iterator : block->iterators) {
      iterations *= static_cast<double>(iterator.extent.range().max);
    }
    terms += iterations;
  }
  return protocol::kPatience + Seconds(terms / 1e9);
}

bool launches_anything(const kir::Plan& plan, std::span<const int64_t> sizes) {
  return std::ranges::any_of(plan.kernels, [&](const kir::Kernel& kernel) {
    return plan.evaluate(kernel.ctas, sizes) > 0;
  });
}

/// Our own, but for those of which the user has an array.
Patterns timed_inputs(const Workload& workload, const protocol::Setup& setup) {
  Patterns patterns = computation_of(workload)->timing_case(setup.sizes);
  for (size_t i = 0; i < setup.timed_files.size(); ++i) {
    if (setup.timed_files[i].empty()) continue;
    Tensor own = read_npy(setup.timed_files[i], patterns.at(i).type);
    if (own.elements() > 0) patterns[i] = std::move(own);
  }
  return patterns;
}

}  // namespace

Session::Session(Machine& machine, const protocol::Setup& setup, Announce announce)
    : machine_(machine),
      workload_(parse(setup.workload)),
      sizes_(setup.sizes),
      announce_(std::move(announce)),
      inputs_(Placement::of(setup.reference.plan, BufferRole::kInput, sizes_)),
      outputs_(Placement::of(setup.reference.plan, BufferRole::kOutput, sizes_)),
      judge_(make_judge(setup.reference)),
      rotation_(machine, timed_inputs(workload_, setup), inputs_, outputs_) {
  log(LogLevel::kDebug, "the reference took {:.0f} us", judge_.reference_microseconds());
}

Judge Session::make_judge(const protocol::Entry& reference) const {
  const Program& program = impl_of(workload_).program;
  announce_({Step::kWorker, limit_for_reference(program)});
  return {machine_, *computation_of(workload_), sizes_,
          *load_executable(machine_.device().target(), reference.plan, reference.binary)};
}

Session::Entrant Session::admit(int owner, const protocol::Entry& entry,
                                std::optional<double> to_beat) {
  announce_({owner, protocol::kPatience});
  const Device& device = machine_.device();
  const std::shared_ptr<const Executable> runner =
      load_executable(device.target(), entry.plan, entry.binary);
  const auto workspace = std::make_shared<const DeviceTensor>(
      device, Placement::flat("the workspace", DType::kU8, runner->workspace_bytes()));
  Entrant entrant{owner, [this, runner, workspace](std::span<void* const> tensors) {
                    runner->launch({tensors, sizes_, workspace->data(), machine_.device().queue()});
                  }};

  // A kernel that is far slower than the reference, or than the best, is as good as hung.
  double slowest = 10 * judge_.reference_microseconds();
  if (to_beat) slowest = std::min(slowest, 100 * *to_beat);
  for (const std::byte poison : kPoisons) {
    announce_({owner, limit_for(slowest)});
    workspace->poison(poison);
    entrant.microseconds = judge_.check(entrant.launch, poison);
    device.fill(workspace->data(), runner->workspace_bytes(), poison);
    if (const int64_t strays = machine_.arrays().count_unpoisoned(*workspace, poison); strays > 0) {
      throw WrongResult(workspace->describe_strays(strays));
    }
  }
  if (!launches_anything(runner->plan(), sizes_)) entrant.microseconds = 0;
  return entrant;
}

Session::Entrant Session::admit(const VendorCall& call, std::optional<double> to_beat) {
  announce_({Step::kVendor, protocol::kPatience});
  Entrant entrant{Step::kVendor, call.launch, 0, &call};
  // The first launch also loads the kernel, so it is the second's time that is kept.
  for (const std::byte poison : kPoisons) {
    entrant.microseconds = call.computes_result
                               ? judge_.check(call.launch, poison, kVendorNoise)
                               : machine_.device().time([&] { call.launch(rotation_.tensors(0)); });
  }
  entrant.microseconds = time_alone(capture(entrant, kSoloReplay), to_beat).microseconds;
  return entrant;
}

Session::Entrant Session::admit_fastest(const VendorCalls& calls) {
  std::vector<Entrant> entrants;
  std::optional<double> best;
  std::string last_reason;
  for (const VendorCall& call : calls) {
    try {
      const double microseconds = entrants.emplace_back(admit(call, best)).microseconds;
      best = std::min(best.value_or(microseconds), microseconds);
      log(LogLevel::kDebug, "{}, {}: {:.2f} us", call.vendor, call.kernel, microseconds);
    } catch (const Error& error) {
      log(LogLevel::kDebug, "{}, {}: {}", call.vendor, call.kernel, error.what());
      last_reason = error.what();
      // One that is wrong, or cannot be captured, costs only itself. After a fault, this throws.
      machine_.device().synchronize();
    }
  }
  if (!best) fail<NoVendor>("the vendor has no right kernel for this: {}", last_reason);

  std::ranges::sort(entrants, {}, &Entrant::microseconds);
  while (entrants.size() > kVendorsInHeat || entrants.back().microseconds > kVendorReach * *best) {
    entrants.pop_back();
  }
  if (entrants.size() == 1) return entrants.front();
  const std::vector<Timing> timings = race(entrants, kHeatBudget);
  for (size_t i = 0; i < entrants.size(); ++i) {
    log(LogLevel::kDebug, "heat: {}, {}: {:.2f} us", entrants[i].call->vendor,
        entrants[i].call->kernel, timings[i].microseconds);
  }
  return entrants[std::ranges::min_element(timings, {}, &Timing::microseconds) - timings.begin()];
}

Replayable Session::capture(const Entrant& entrant, double replay_microseconds) const {
  if (entrant.microseconds == 0) return {1, [] { return 0.0; }};
  announce_({entrant.owner, protocol::kPatience});
  const auto launch = [this, call = entrant.launch](int64_t i) { call(rotation_.tensors(i)); };
  Replayable series =
      machine_.replayable({launch, entrant.microseconds, rotation_.copies()}, replay_microseconds);
  const Step step{entrant.owner,
                  limit_for(4 * entrant.microseconds * static_cast<double>(series.launches))};
  series.replay = [this, step, replay = std::move(series.replay)] {
    announce_(step);
    return replay();
  };
  return series;
}

std::vector<Timing> Session::race(const std::vector<Entrant>& entrants, double budget) const {
  std::vector<Replayable> graphs;
  graphs.reserve(entrants.size());
  for (const Entrant& entrant : entrants) graphs.push_back(capture(entrant, kRaceReplay));
  return time_in_turn(graphs, budget);
}

Race Session::hold(const protocol::Contest& contest) {
  std::vector<Entrant> entrants;
  entrants.reserve(contest.entries.size() + 1);
  for (const protocol::Entry& entry : contest.entries) {
    entrants.push_back(admit(static_cast<int>(entrants.size()), entry, contest.to_beat));
  }

  Race result;
  VendorCalls calls;
  if (contest.with_vendor) {
    announce_({Step::kVendor, protocol::kPatience});
    try {
      calls = vendor_calls(machine_, workload_, inputs_, outputs_, rotation_.copies());
      result.vendor = entrants.emplace_back(admit_fastest(calls)).call->vendor;
    } catch (const NoVendor& error) {
      result.no_vendor_because = error.what();
    }
  }

  const std::vector<Timing> timings =
      contest.is_race
          ? race(entrants, 1e6 * contest.race_time.count())
          : std::vector{time_alone(capture(entrants.at(0), kSoloReplay), contest.to_beat)};
  for (size_t i = 0; i < entrants.size(); ++i) {
    if (entrants[i].owner == Step::kVendor) {
      result.vendor_timing = timings[i];
    } else {
      result.ours.push_back({.verdict = Verdict::kRight, .timing = timings[i]});
    }
  }
  return result;
}

}  // namespace tilewright::worker
