#include "search/measure/worker/session.h"

#include <algorithm>
#include <memory>

#include "frontend/npy.h"
#include "frontend/workload.h"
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

/// The reference kernels are left out where they would take longer, or where their workspace would
/// be larger than this and than a few times the tensors.
constexpr Seconds kLongestReference{2};
constexpr int64_t kReferenceWorkspace = int64_t{1} << 30;

/// The limit for work on the device that should take no more than this.
Seconds limit_for(double microseconds) { return Seconds(2 + (microseconds * 1e-6)); }

/// Roughly, from what the plain kernels of a product manage in a cycle of each processor.
Seconds time_of_reference(double terms, const Target& target) {
  const double per_cycle = target.is_cpu() ? 1 : 16;
  return Seconds(terms / (per_cycle * static_cast<double>(target.processors) * target.clock_hz));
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
      terms_(Statements(impl_of(workload_).program, sizes_).all_terms()),
      judge_(make_judge(setup.reference)),
      rotation_(machine, timed_inputs(workload_, setup), inputs_, outputs_) {
  log(LogLevel::kDebug, "the reference took {:.0f} us", judge_.reference_microseconds());
}

Judge Session::make_judge(const protocol::Entry& reference) const {
  // That allows for a device that manages only a billion terms a second.
  announce_({Step::kWorker, protocol::kPatience + Seconds(terms_ / 1e9)});
  const Device& device = machine_.device();
  const std::shared_ptr<const Computation> computation = computation_of(workload_);
  const std::unique_ptr<Executable> kernels =
      load_executable(device.target(), reference.plan, reference.binary);
  int64_t tensor_bytes = 0;
  for (const auto* tensors : {&inputs_, &outputs_}) {
    for (const Placement& tensor : *tensors) tensor_bytes += tensor.bytes();
  }
  const bool is_affordable =
      time_of_reference(terms_, device.target()) <= kLongestReference &&
      kernels->workspace_bytes() <= std::max(kReferenceWorkspace, 4 * tensor_bytes);
  if (!is_affordable && !computation->is_exact()) {
    return {machine_, *computation, sizes_, reference.plan, {}};
  }
  const DeviceMemory workspace = device.allocate(kernels->workspace_bytes());
  const auto launch = [&](std::span<void* const> tensors) {
    kernels->launch({tensors, sizes_, workspace.data(), device.queue()});
  };
  Judge judge(machine_, *computation, sizes_, reference.plan, launch);
  device.synchronize();
  return judge;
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
  double slowest = 10 * std::max(judge_.reference_microseconds(),
                                 1e6 * time_of_reference(terms_, device.target()).count());
  if (to_beat) slowest = std::min(slowest, 100 * *to_beat);
  const auto before = [&](std::byte poison) {
    announce_({owner, limit_for(slowest)});
    workspace->poison(poison);
  };
  const auto after = [&](std::byte poison) {
    device.fill(workspace->data(), runner->workspace_bytes(), poison);
    if (const int64_t strays = machine_.arrays().count_unpoisoned(*workspace, poison); strays > 0) {
      throw WrongResult(workspace->describe_strays(strays));
    }
  };
  entrant.microseconds = judge_.check(entrant.launch, before, after);
  if (!launches_anything(runner->plan(), sizes_)) entrant.microseconds = 0;
  return entrant;
}

Session::Entrant Session::admit(const VendorCall& call, std::optional<double> to_beat) {
  announce_({Step::kVendor, protocol::kPatience});
  Entrant entrant{Step::kVendor, call.launch, 0, &call};
  if (call.computes_result) {
    entrant.microseconds = judge_.check_roughly(call.launch);
  } else {
    // The first launch also loads the kernel.
    call.launch(rotation_.tensors(0));
    entrant.microseconds = machine_.device().time([&] { call.launch(rotation_.tensors(0)); });
  }
  entrant.microseconds = time_alone(capture(entrant, kSoloReplay), to_beat).microseconds;
  return entrant;
}

std::vector<Session::Entrant> Session::admit_fastest(const VendorCalls& calls) {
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
  if (entrants.size() == 1) return entrants;
  const std::vector<Timing> timings = race(entrants, kHeatBudget);
  for (size_t i = 0; i < entrants.size(); ++i) {
    log(LogLevel::kDebug, "heat: {}, {}: {:.2f} us, {:.2f} apart", entrants[i].call->vendor,
        entrants[i].call->kernel, timings[i].microseconds, timings[i].apart_or_not());
  }
  const auto together = std::ranges::min_element(timings, {}, &Timing::microseconds);
  const auto apart = std::ranges::min_element(timings, {}, &Timing::apart_or_not);
  std::vector fastest{entrants[together - timings.begin()]};
  if (apart != together) fastest.push_back(entrants[apart - timings.begin()]);
  return fastest;
}

Replayable Session::capture(const Entrant& entrant, double replay_microseconds, bool apart) const {
  if (entrant.microseconds == 0) return {1, [] { return 0.0; }};
  announce_({entrant.owner, protocol::kPatience});
  const auto launch = [this, call = entrant.launch](int64_t i) { call(rotation_.tensors(i)); };
  Replayable series = machine_.replayable({launch, entrant.microseconds, rotation_.copies(), apart},
                                          replay_microseconds);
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
  for (const bool apart : {false, true}) {
    if (apart && !machine_.overlaps_launches()) break;
    for (const Entrant& entrant : entrants) graphs.push_back(capture(entrant, kRaceReplay, apart));
  }
  const bool is_both_ways = graphs.size() > entrants.size();
  std::vector<Timing> timings =
      time_in_turn(graphs, budget, is_both_ways ? kMostRounds / 2 : kMostRounds);
  for (size_t i = 0; i < entrants.size(); ++i) {
    timings[i].apart = timings[is_both_ways ? entrants.size() + i : i].microseconds;
  }
  timings.resize(entrants.size());
  return timings;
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
      const std::vector<Entrant> fastest = admit_fastest(calls);
      result.vendor = fastest.front().call->vendor;
      entrants.insert(entrants.end(), fastest.begin(), fastest.end());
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
      const Timing other = result.vendor_timing.value_or(timings[i]);
      result.vendor_timing = std::ranges::min(timings[i], other, {}, &Timing::microseconds);
      result.vendor_timing->apart = std::min(timings[i].apart, other.apart);
    } else {
      result.ours.push_back({.verdict = Verdict::kRight, .timing = timings[i]});
    }
  }
  return result;
}

}  // namespace tilewright::worker
