#include "search/measure/measurer.h"

#include <map>
#include <mutex>
#include <utility>

#include "runtime/arguments.h"
#include "runtime/device.h"
#include "search/measure/compiler_pool.h"
#include "search/measure/supervisor.h"

namespace tilewright {
namespace {

/// No other kernel can stand in for the reference, so its compiler gets far longer than theirs.
constexpr Seconds kLongestReferenceBuild{300};

protocol::Entry entry_for(const Candidate& candidate) {
  ensure(!candidate.binary.image.empty(), "a candidate is compiled before it is measured");
  return {candidate.plan, candidate.binary};
}

class WorkerMeasurer : public Measurer {
 public:
  explicit WorkerMeasurer(Target target)
      : target_(std::move(target)), supervisor_(find_worker(), device_name(target_)) {}

  void prepare(const Workload& workload, std::span<const int64_t> sizes) override {
    Task task{workload.text(), {sizes.begin(), sizes.end()}};
    if (task == prepared_) return;
    supervisor_.warm_up();
    // One reference serves all sizes.
    if (task.first != prepared_.first) {
      prepared_ = {};
      reference_ = reference_of(workload);
    }
    check_sizes(reference_.plan, sizes);
    // The supervisor keeps the setup even if it is interrupted.
    prepared_ = task;
    supervisor_.prepare({task.first, task.second, reference_, timed_files()});
  }

  Measurement measure(const Candidate& candidate, std::optional<double> to_beat) override {
    return supervisor_.hold({.to_beat = to_beat, .entries = {entry_for(candidate)}}).ours.front();
  }

  Measurement measure_again(const Candidate& candidate, std::optional<double> to_beat) override {
    return supervisor_
        .hold({.to_beat = to_beat, .entries = {entry_for(candidate)}}, /*have_passed=*/true)
        .ours.front();
  }

  Measurement check(const Candidate& candidate) override {
    return supervisor_.hold({.is_timed = false, .entries = {entry_for(candidate)}}).ours.front();
  }

  void build_reference(const Workload& workload) override {
    protocol::Entry reference = reference_of(workload);
    const std::scoped_lock lock(mutex_);
    built_ahead_.try_emplace(workload.text(), std::move(reference));
  }

  void expect(std::span<const Problem> problems) override {
    protocol::Preview preview;
    for (const auto& [workload, sizes] : problems)
      preview.setups.emplace_back(workload.text(), sizes);
    supervisor_.preview(std::move(preview));
  }

  void warm_up_compilers(int threads) override {
    if (!target_.is_cpu()) compilers_->warm_up(threads, target_.arch);
  }

  Race race(std::span<const Candidate* const> candidates, bool with_vendor) override {
    return hold_race({.is_race = true, .with_vendor = with_vendor}, candidates);
  }

  Race race_briefly(std::span<const Candidate* const> candidates) override {
    return hold_race({.is_race = true, .race_time = {}}, candidates);
  }

 private:
  using Task = protocol::SetupKey;

  Race hold_race(protocol::Batch batch, std::span<const Candidate* const> candidates) {
    for (const Candidate* candidate : candidates) batch.entries.push_back(entry_for(*candidate));
    return supervisor_.hold(std::move(batch), /*have_passed=*/true);
  }

  protocol::Entry reference_of(const Workload& workload) {
    std::unique_lock lock(mutex_);
    if (const auto built = built_ahead_.find(workload.text()); built != built_ahead_.end())
      return built->second;
    lock.unlock();
    protocol::Entry reference;
    if (!finishes(Deadline::current().within(kLongestReferenceBuild),
                  [&] { reference = entry_for(make_reference(workload, target_)); })) {
      check_deadline();
      fail<Error>("the compiler did not build the reference within {} s",
                  kLongestReferenceBuild.count());
    }
    return reference;
  }

  Target target_;
  /// Held so that they last from one workload to the next.
  std::shared_ptr<CompilerPool> compilers_ = CompilerPool::shared();
  Supervisor supervisor_;
  Task prepared_;
  protocol::Entry reference_;
  std::mutex mutex_;
  /// References by their workloads' texts. Guarded by the mutex.
  std::map<std::string, protocol::Entry> built_ahead_;
};

}  // namespace

std::unique_ptr<Measurer> make_measurer(const Target& target) {
  if (!target.device) {
    fail<InputError>("measuring needs a device, and the target {} is only an architecture",
                     target.arch_name());
  }
  return std::make_unique<WorkerMeasurer>(target);
}

}  // namespace tilewright
