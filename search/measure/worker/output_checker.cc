#include "search/measure/worker/output_checker.h"

#include <algorithm>
#include <chrono>
#include <exception>

#include "support/log.h"
#include "support/map_to_vector.h"
#include "support/parallel.h"

namespace tilewright::worker {
namespace {

constexpr std::uint64_t kCheckSeed = 1;
constexpr double kVendorSlack = 0x1p-5;
/// What all the cases' tensors may take.
constexpr int64_t kCaseBytes = int64_t{4} << 30;
/// The microseconds that the reference kernels may take in the cases after the first.
constexpr double kReferenceBudget = 200e3;
/// The oracle's work: on further samples in a case that the reference kernels have not run in, and
/// on the suspects of one output in one launch.
constexpr int64_t kWorkOfUnwitnessed = 4'000'000;
constexpr int64_t kWorkOfSuspects = 100'000;
/// Each case has an oracle of its own, and so many of them work at once.
constexpr int kOracleThreads = 10;

}  // namespace

OutputChecker::Cases OutputChecker::cases_of(const Computation& computation,
                                             std::span<const int64_t> sizes) {
  Cases cases;
  if (computation.is_exact()) {
    for (Patterns& patterns : computation.check_cases(sizes, kCheckSeed)) {
      cases.push_back({std::move(patterns)});
    }
  } else {
    for (CheckCase& found : find_cases(computation.program(), sizes, kCheckSeed)) {
      cases.push_back({found.patterns(), std::move(found)});
    }
  }
  return cases;
}

OutputChecker::OutputChecker(Machine& machine, const Computation& computation,
                             std::span<const int64_t> sizes, const kir::Plan& plan,
                             const Launch& reference, Cases found)
    : machine_(machine) {
  const bool is_exact = computation.is_exact();
  if (found.empty()) found = cases_of(computation, sizes);
  for (FoundCase& each : found) cases_.push_back({std::move(each)});

  const Device& device = machine.device();
  const std::vector<Placement> inputs = Placement::of(plan, BufferRole::kInput, sizes);
  int64_t bytes = 0;
  for (const Placement& place : inputs) bytes += place.bytes();
  for (const Placement& place : Placement::of(plan, BufferRole::kOutput, sizes)) {
    bytes += actual_.emplace_back(device, place).placement().bytes();
  }
  is_lean_ = !is_exact && bytes * std::ssize(cases_) > kCaseBytes;

  double spent = 0;
  std::vector<size_t> unwitnessed;
  for (size_t which = 0; which < cases_.size(); ++which) {
    Case& each = cases_[which];
    const bool has_tensors = which == 0 || !is_lean_;
    if (has_tensors) {
      for (const Placement& place : inputs) {
        // A kernel that uses what lies beside an input gets NaN.
        each.inputs.emplace_back(device, place).poison(kPoisons[0]);
      }
      fill(each.inputs, each.patterns);
    }
    const bool is_quick = spent + reference_microseconds_ <= kReferenceBudget;
    if (reference && has_tensors && (is_exact || is_quick)) {
      reference_microseconds_ = run(which, reference, kPoisons[0]);
      if (which > 0) spent += reference_microseconds_;
      take_as_witness(each, written_outputs(device, plan, tensors_for(which), sizes));
    } else if (!std::exchange(each.has_more_samples, true)) {
      unwitnessed.push_back(which);
    }
  }
  if (unwitnessed.empty()) return;
  const auto began = std::chrono::steady_clock::now();
  in_parallel(unwitnessed.size(), kOracleThreads, [&](size_t i) {
    cases_[unwitnessed[i]].oracle.value().sample((unwitnessed[i] == 0 ? 4 : 1) *
                                                 kWorkOfUnwitnessed);
  });
  log(LogLevel::kDebug, "{} of {} cases have no reference, and took {:.3f} s to sample further",
      unwitnessed.size(), cases_.size(), Seconds(std::chrono::steady_clock::now() - began).count());
}

OutputChecker::Cases OutputChecker::release_cases() && {
  Cases cases;
  for (FoundCase& each : cases_) cases.push_back(std::move(each));
  return cases;
}

void OutputChecker::fill(const std::vector<DeviceTensor>& inputs, const Patterns& patterns) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    machine_.arrays().repeat(patterns.at(i), inputs[i].placement(), std::array{inputs[i].data()});
  }
}

std::vector<void*> OutputChecker::tensors_for(size_t which) {
  const std::vector<DeviceTensor>& inputs = cases_[is_lean_ ? 0 : which].inputs;
  if (is_lean_ && std::exchange(filled_, which) != which) fill(inputs, cases_[which].patterns);
  std::vector tensors = map_to_vector(inputs, [](auto& input) -> void* { return input.data(); });
  for (const DeviceTensor& output : actual_) tensors.push_back(output.data());
  return tensors;
}

double OutputChecker::run(size_t which, const Launch& launch, std::byte poison) {
  const std::vector<void*> tensors = tensors_for(which);
  for (const DeviceTensor& output : actual_) output.poison(poison);
  return machine_.device().time([&] { launch(tensors); });
}

void OutputChecker::take_as_witness(Case& each, std::vector<Placement> written) const {
  const Device& device = machine_.device();
  for (size_t i = 0; i < actual_.size(); ++i) {
    const Placement& place = actual_[i].placement();
    each.witness.push_back({{device, place}, std::move(written[i])});
    device.copy(each.witness.back().tensor.data(), actual_[i].data(), place.bytes());
  }
}

double OutputChecker::check(const Launch& launch, const std::function<void(std::byte)>& before,
                            const std::function<void(std::byte)>& after,
                            const std::function<void()>& launched) {
  std::vector<double> times;
  const auto launches = [&] {
    for (size_t which = 0; which < cases_.size(); ++which) {
      Case& each = cases_[which];
      // An unwritten element is sure to show only under both poisons.
      for (int left = which == 0 || !each.oracle ? 2 : 1; left > 0; --left) {
        const std::byte poison = kPoisons.at(times.size() % kPoisons.size());
        before(poison);
        times.push_back(run(which, launch, poison));
        for (size_t i = 0; i < actual_.size(); ++i) examine(each, i, 0);
        if (each.witness.empty() && (which == 0 || !is_lean_)) {
          take_as_witness(each, map_to_vector(actual_, &DeviceTensor::placement));
        }
        require_no_strays(each, poison);
        after(poison);
      }
    }
  };
  judge_after(launches, launched);
  return times.at(1);
}

double OutputChecker::check_roughly(const Launch& launch) {
  double microseconds = 0;
  const auto launches = [&] {
    for (const std::byte poison : kPoisons) {
      microseconds = run(0, launch, poison);
      for (size_t i = 0; i < actual_.size(); ++i) examine(cases_[0], i, kVendorSlack);
      require_no_strays(cases_[0], poison);
    }
  };
  judge_after(launches, [] {});
  return microseconds;
}

void OutputChecker::judge_after(const std::function<void()>& launches,
                                const std::function<void()>& launched) {
  const auto error_of = [](const auto& work) -> std::exception_ptr {
    try {
      work();
      return nullptr;
    } catch (const Error&) {
      return std::current_exception();
    }
  };
  const std::exception_ptr of_launches = error_of(launches);
  std::vector<Case*> open;
  for (Case& each : cases_) {
    if (!each.suspects.empty()) open.push_back(&each);
  }
  if (!open.empty()) launched();
  std::vector<std::exception_ptr> errors(open.size());
  in_parallel(open.size(), kOracleThreads,
              [&](size_t i) { errors[i] = error_of([&] { judge_suspects(*open[i]); }); });
  // The suspects came before whatever ended the launches.
  errors.push_back(of_launches);
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void OutputChecker::examine(Case& each, size_t output, double slack) {
  Arrays& arrays = machine_.arrays();
  const std::byte* actual = actual_[output].data();
  const Witnessed* witness = each.witness.empty() ? nullptr : &each.witness[output];
  const Placement& place = witness != nullptr ? witness->written : actual_[output].placement();
  const double typical = each.oracle ? each.oracle->evidence(output).typical : 1;
  Differences differences;
  if (witness != nullptr) {
    differences =
        arrays.compare(actual, witness->tensor.data(), place, static_cast<float>(typical));
  }

  Reading read{output, differences.suspects(), {}, differences.count, slack};
  const size_t suspects = read.positions.size();
  if (each.oracle)
    std::ranges::copy(each.oracle->samples(output), std::back_inserter(read.positions));
  read.values = arrays.gather(actual, place, read.positions);
  if (!each.oracle) {
    if (suspects == 0) return;
    const Scalar wanted = arrays.gather(witness->tensor.data(), place, read.positions).front();
    convict(read, 0, Enclosure::of(wanted.as_double()));
  }
  if (suspects > 0) {
    Reading& noted = each.suspects.emplace_back(read);
    noted.positions.resize(suspects);
    noted.values.resize(suspects);
  }
  judge(each, read, suspects, read.positions.size() - suspects);
}

void OutputChecker::judge_suspects(Case& each) const {
  CheckCase& oracle = each.oracle.value();
  for (const Reading& reading : std::exchange(each.suspects, {})) {
    const int64_t until = oracle.work() + kWorkOfSuspects;
    for (size_t i = 0; i < reading.positions.size() && oracle.work() < until; ++i) {
      judge(each, reading, i, 1);
      // If it is right, the witness may be wrong there, and the witness may be a candidate.
      oracle.keep(reading.output, reading.positions[i]);
    }
  }
}

void OutputChecker::judge(Case& each, const Reading& reading, size_t first, size_t count) const {
  CheckCase& oracle = each.oracle.value();
  const double typical = oracle.evidence(reading.output).typical;
  const double last_place = is_float(actual_[reading.output].placement().type) ? 0 : 1;
  size_t i = first;
  for (Enclosure allowed :
       oracle.allowed(reading.output, std::span(reading.positions).subspan(first, count))) {
    if (reading.slack > 0 && std::isfinite(allowed.magnitude())) {
      allowed = allowed.widened((reading.slack * (allowed.magnitude() + typical)) + last_place);
    }
    if (!allowed.contains(reading.values[i].as_double())) convict(reading, i, allowed);
    ++i;
  }
}

void OutputChecker::convict(const Reading& reading, size_t which, const Enclosure& allowed) const {
  const Placement& place = actual_[reading.output].placement();
  std::string message =
      describe_miss(element_name(place.name, place.shape, reading.positions[which]),
                    reading.values[which].as_double(), allowed);
  if (reading.differing > 0) {
    message += fmt::format("; elements that differ from the reference: {}", reading.differing);
  }
  throw WrongResult(message);
}

void OutputChecker::require_no_strays(const Case& each, std::byte poison) const {
  for (size_t i = 0; i < actual_.size(); ++i) {
    const DeviceTensor& output = actual_[i];
    const Placement& written = each.witness.empty() ? output.placement() : each.witness[i].written;
    // With every element poisoned again, whatever is not poison lies in a gap or a guard.
    const int64_t width = byte_size(written.type);
    if (written.bytes() == written.elements() * width) {
      machine_.device().fill(output.data(), written.bytes(), poison);
    } else {
      machine_.arrays().repeat({written.type, {1}, std::vector(width, poison)}, written,
                               std::array{output.data()});
    }
    if (const int64_t strays = machine_.arrays().count_unpoisoned(output, poison); strays > 0) {
      throw WrongResult(output.describe_strays(strays));
    }
  }
}

}  // namespace tilewright::worker
