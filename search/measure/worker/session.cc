#include "search/measure/worker/session.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>

#include "analysis/lookups.h"
#include "frontend/npy.h"
#include "frontend/workload.h"
#include "runtime/executable.h"
#include "search/measure/candidate.h"
#include "support/log.h"

namespace tilewright::worker {
namespace {

using protocol::Step;

/// The microseconds for the re-timing round that picks the vendor's candidate.
constexpr double kRetimingBudget = 300e3;
/// That re-timing round is among so many of the vendor's kernels, if they are this close to its
/// fastest.
constexpr size_t kVendorsRetimed = 8;
constexpr double kVendorReach = 1.25;

/// The reference kernels are left out where they would take longer, or where their workspace would
/// be larger than this and than a few times the tensors.
constexpr Seconds kLongestReference{2};
constexpr int64_t kReferenceWorkspace = int64_t{1} << 30;

/// The limit for work on the device that should take no more than this.
Seconds limit_for(double microseconds) { return Seconds(2 + (microseconds * 1e-6)); }

/// Roughly, from what the plain kernels of a product manage in a cycle of each processor. On a GPU,
/// gathered terms cost far more, since no load then serves a second result.
Seconds time_of_reference(const Statements& statements, const Target& target) {
  double cycles = 0;
  for (const BlockPtr& block : statements.all()) {
    const double terms = static_cast<double>(statements.elements(block->target.buffer)) *
                         static_cast<double>(statements.terms(*block));
    const double on_gpu = has_lookup(block->value) ? 0.125 : 16;
    cycles += terms / (target.is_cpu() ? 1 : on_gpu);
  }
  return Seconds(cycles / (static_cast<double>(target.processors) * target.clock_hz));
}

bool launches_anything(const kir::Plan& plan, std::span<const int64_t> sizes) {
  return std::ranges::any_of(plan.kernels, [&](const kir::Kernel& kernel) {
    return plan.evaluate(kernel.ctas, sizes) > 0;
  });
}

/// Our own, but for those of which the user has an array.
Patterns timed_inputs(const Workload& workload, std::span<const int64_t> sizes,
                      const std::vector<std::string>& files) {
  Patterns patterns = computation_of(workload)->timing_case(sizes);
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i].empty()) continue;
    const Program& program = impl_of(workload).program;
    const Buffer& input = program.buffer(program.with_role(BufferRole::kInput).at(i));
    Tensor own = read_npy(files[i], input.type, input.coding);
    if (own.elements() > 0) patterns[i] = std::move(own);
  }
  return patterns;
}

class Server {
 public:
  explicit Server(Channel& channel) : channel_(channel) {}

  void handle(const std::string& message) {
    const protocol::Request request = protocol::decode_request(message);
    if (const auto* opening = std::get_if<protocol::Opening>(&request); opening && !machine_) {
      machine_ = open_machine(opening->device);
    } else if (const auto* setup = std::get_if<protocol::Setup>(&request); setup && machine_) {
      set_up(*setup);
    } else if (const auto* preview = std::get_if<protocol::Preview>(&request)) {
      shelf_.expect(preview->setups);
    } else if (const auto* batch = std::get_if<protocol::Batch>(&request); batch && session_) {
      // Nothing else may run on cores that are being timed.
      if (machine_->device().target().is_cpu()) shelf_.pause();
      Race race = session_->hold(*batch);
      race.spent = session_->take_spent();
      send(std::move(race));
    } else if (const auto* compilation = std::get_if<protocol::Compilation>(&request)) {
      Binary binary = compile_source(compilation->source, compilation->arch);
      if (!compilation->is_warm_up) send(std::move(binary));
    } else {
      throw ChannelError("a request is out of turn");
    }
  }

 private:
  void send(const protocol::Reply& reply) { channel_.send(protocol::encode(reply)); }

  void set_up(const protocol::Setup& setup) {
    if (session_) shelf_.put_back(std::move(key_), std::move(*session_).release_cases());
    key_ = {setup.workload, setup.sizes};
    session_.emplace(*machine_, setup, [this](const protocol::Step& step) { send(step); }, shelf_);
    send(protocol::Ready{});
  }

  Channel& channel_;
  CaseShelf shelf_;
  std::unique_ptr<Machine> machine_;
  std::optional<Session> session_;
  protocol::SetupKey key_;
};

protocol::Failure serve_until_failure(Server& server, Channel& channel) {
  try {
    while (true) server.handle(channel.receive());
  } catch (const WrongResult& error) {
    return {Status::kWrong, error.what()};
  } catch (const std::exception& error) {
    return {Status::kFaulted, error.what()};
  }
}

}  // namespace

Session::Session(Machine& machine, const protocol::Setup& setup, Announce announce,
                 CaseShelf& shelf)
    : machine_(machine),
      workload_(parse(setup.workload)),
      sizes_(setup.sizes),
      announce_(std::move(announce)),
      inputs_(Placement::of(setup.reference.plan, BufferRole::kInput, sizes_)),
      outputs_(Placement::of(setup.reference.plan, BufferRole::kOutput, sizes_)),
      terms_(Statements(impl_of(workload_).program, sizes_).all_terms()),
      reference_time_(time_of_reference(Statements(impl_of(workload_).program, sizes_),
                                        machine.device().target())),
      checker_(make_checker(setup, shelf)),
      timed_files_(setup.timed_files) {
  log(LogLevel::kDebug, "the reference took {:.0f} us", checker_.reference_microseconds());
  lap(fmt::format("witnesses (a reference takes {:.1f})", checker_.reference_microseconds() / 1e3));
}

void Session::lap(std::string_view purpose) {
  const auto now = std::chrono::steady_clock::now();
  spent_ += fmt::format("{}{:.1f} on {}", spent_.empty() ? "" : ", ",
                        1e3 * Seconds(now - std::exchange(lap_began_, now)).count(), purpose);
}

OutputChecker Session::make_checker(const protocol::Setup& setup, CaseShelf& shelf) {
  const protocol::Entry& reference = setup.reference;
  // The oracle may need every term for one output, in each of several cases.
  announce_({Step::kWorker, protocol::kPatience + Seconds(terms_ / 1e6)});
  const Device& device = machine_.device();
  const std::shared_ptr<const Computation> computation = computation_of(workload_);
  OutputChecker::Cases found = shelf.take({setup.workload, setup.sizes});
  const bool is_ahead = !found.empty();
  if (!is_ahead) found = OutputChecker::cases_of(*computation, sizes_);
  lap(fmt::format("{} {} cases", is_ahead ? "awaiting" : "finding", found.size()));
  int64_t tensor_bytes = 0;
  for (const auto* tensors : {&inputs_, &outputs_}) {
    for (const Placement& tensor : *tensors) tensor_bytes += tensor.bytes();
  }
  const bool is_affordable =
      reference_time_ <= kLongestReference &&
      workspace_bytes(reference.plan) <= std::max(kReferenceWorkspace, 4 * tensor_bytes);
  if (!is_affordable && !computation->is_exact()) {
    return {machine_, *computation, sizes_, reference.plan, {}, std::move(found)};
  }
  const std::unique_ptr<Executable> kernels =
      load_executable(device.target(), reference.plan, reference.binary);
  const DeviceMemory workspace = device.allocate(kernels->workspace_bytes());
  const auto launch = [&](std::span<void* const> tensors) {
    kernels->launch({tensors, sizes_, workspace.data(), device.queue()});
  };
  OutputChecker checker(machine_, *computation, sizes_, reference.plan, launch, std::move(found));
  device.synchronize();
  return checker;
}

Session::CheckedKernel Session::admit(int owner, const protocol::Entry& entry,
                                      std::optional<double> to_beat) {
  announce_({owner, protocol::kPatience});
  const Device& device = machine_.device();
  const std::shared_ptr<const Executable> runner =
      load_executable(device.target(), entry.plan, entry.binary);
  const auto workspace = std::make_shared<const DeviceTensor>(
      device, Placement::flat("the workspace", DType::kU8, runner->workspace_bytes()));
  CheckedKernel checked{
      owner, [this, runner, workspace](std::span<void* const> tensors) {
        runner->launch({tensors, sizes_, workspace->data(), machine_.device().queue()});
      }};

  // A kernel that is far slower than the reference, or than the best, is as good as hung.
  double slowest = 10 * std::max(checker_.reference_microseconds(), 1e6 * reference_time_.count());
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
  std::string_view last_part = "checking";
  checked.microseconds = checker_.check(checked.launch, before, after, [&] {
    lap(std::exchange(last_part, "suspects"));
    announce_({owner, protocol::kPatience + Seconds(terms_ / 1e6)});
  });
  lap(last_part);
  if (!launches_anything(runner->plan(), sizes_)) checked.microseconds = 0;
  if (rotation_ && std::ranges::any_of(runner->plan().kernels, &kir::Kernel::prepares)) {
    announce_({owner, limit_for(slowest * static_cast<double>(rotation_->copies()))});
    prepare_rotation(checked, runner, workspace);
    lap("preparing");
  }
  return checked;
}

void Session::prepare_rotation(CheckedKernel& checked,
                               const std::shared_ptr<const Executable>& runner,
                               const std::shared_ptr<const DeviceTensor>& workspace) const {
  const Device& device = machine_.device();
  const int64_t bytes = runner->workspace_bytes() - launch_workspace_bytes(runner->plan());
  const auto memory =
      std::make_shared<const DeviceMemory>(device.allocate(bytes * rotation_->copies()));
  const auto run = [=, this](PlanPart part, int64_t launch) {
    runner->launch({.tensors = rotation_->tensors(launch),
                    .sizes = sizes_,
                    .workspace = workspace->data(),
                    .stream = machine_.device().queue(),
                    .part = part,
                    .prepared = memory->data() + (launch % rotation_->copies() * bytes)});
  };
  for (int64_t copy = 0; copy < rotation_->copies(); ++copy) run(PlanPart::kPrepare, copy);
  checked.prepared_launch = std::bind_front(run, PlanPart::kLaunch);
  if (checked.microseconds != 0)
    checked.microseconds = device.time([&] { run(PlanPart::kLaunch, 0); });
}

Session::CheckedKernel Session::admit(const VendorCall& call, std::optional<double> to_beat) {
  announce_({Step::kVendor, protocol::kPatience});
  CheckedKernel checked{Step::kVendor, call.launch, 0, &call};
  if (call.computes_result) {
    checked.microseconds = checker_.check_roughly(call.launch);
  } else {
    // The first launch also loads the kernel.
    call.launch(rotation_->tensors(0));
    checked.microseconds = machine_.device().time([&] { call.launch(rotation_->tensors(0)); });
  }
  checked.microseconds = time_alone(capture(checked, kSoloReplay), to_beat).microseconds;
  return checked;
}

std::vector<Session::CheckedKernel> Session::admit_fastest(const VendorCalls& calls) {
  std::vector<CheckedKernel> admitted;
  std::optional<double> best;
  std::string last_reason;
  for (const VendorCall& call : calls) {
    try {
      const double microseconds = admitted.emplace_back(admit(call, best)).microseconds;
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

  std::ranges::sort(admitted, {}, &CheckedKernel::microseconds);
  while (admitted.size() > kVendorsRetimed || admitted.back().microseconds > kVendorReach * *best) {
    admitted.pop_back();
  }
  if (admitted.size() == 1) return admitted;
  const std::vector<Timing> timings = race(admitted, kRetimingBudget);
  for (size_t i = 0; i < admitted.size(); ++i) {
    log(LogLevel::kDebug, "re-timing: {}, {}: {:.2f} us, {:.2f} apart", admitted[i].call->vendor,
        admitted[i].call->kernel, timings[i].microseconds, timings[i].apart_or_not());
  }
  const auto together = std::ranges::min_element(timings, {}, &Timing::microseconds);
  const auto apart = std::ranges::min_element(timings, {}, &Timing::apart_or_not);
  std::vector fastest{admitted[together - timings.begin()]};
  if (apart != together) fastest.push_back(admitted[apart - timings.begin()]);
  return fastest;
}

Replayable Session::capture(const CheckedKernel& checked, double replay_microseconds,
                            bool apart) const {
  if (checked.microseconds == 0) return {1, [] { return 0.0; }};
  announce_({checked.owner, protocol::kPatience});
  std::function<void(int64_t)> launch = checked.prepared_launch;
  if (!launch) launch = [this, call = checked.launch](int64_t i) { call(rotation_->tensors(i)); };
  Replayable series = machine_.replayable(
      {launch, checked.microseconds, rotation_->copies(), apart}, replay_microseconds);
  const Step step{checked.owner,
                  limit_for(4 * checked.microseconds * static_cast<double>(series.launches))};
  series.replay = [this, step, replay = std::move(series.replay)] {
    announce_(step);
    return replay();
  };
  return series;
}

std::vector<Timing> Session::race(const std::vector<CheckedKernel>& admitted, double budget) const {
  std::vector<Replayable> graphs;
  for (const bool apart : {false, true}) {
    if (apart && !machine_.overlaps_launches()) break;
    for (const CheckedKernel& checked : admitted)
      graphs.push_back(capture(checked, kRaceReplay, apart));
  }
  const bool is_both_ways = graphs.size() > admitted.size();
  std::vector<Timing> timings =
      time_in_turn(graphs, budget, is_both_ways ? kMostRounds / 2 : kMostRounds);
  for (size_t i = 0; i < admitted.size(); ++i) {
    timings[i].apart = timings[is_both_ways ? admitted.size() + i : i].microseconds;
  }
  timings.resize(admitted.size());
  return timings;
}

Race Session::hold(const protocol::Batch& batch) {
  lap_began_ = std::chrono::steady_clock::now();
  if (batch.is_timed && !rotation_) {
    announce_({});
    rotation_.emplace(machine_, timed_inputs(workload_, sizes_, timed_files_), inputs_, outputs_);
    lap("operands");
  }
  std::vector<CheckedKernel> admitted;
  admitted.reserve(batch.entries.size() + 1);
  for (const protocol::Entry& entry : batch.entries) {
    admitted.push_back(admit(static_cast<int>(admitted.size()), entry, batch.to_beat));
  }
  if (!batch.is_timed) {
    return {{{.status = Status::kRight, .timing = Timing{admitted.at(0).microseconds}}}};
  }

  Race result;
  VendorCalls calls;
  if (batch.with_vendor) {
    announce_({Step::kVendor, protocol::kPatience});
    try {
      calls = vendor_calls(machine_, workload_, inputs_, outputs_, rotation_->copies());
      const std::vector<CheckedKernel> fastest = admit_fastest(calls);
      result.vendor = fastest.front().call->vendor;
      admitted.insert(admitted.end(), fastest.begin(), fastest.end());
    } catch (const NoVendor& error) {
      result.no_vendor_because = error.what();
    }
  }

  const std::vector<Timing> timings =
      batch.is_race ? race(admitted, 1e6 * batch.race_time.count())
                    : std::vector{time_alone(capture(admitted.at(0), kSoloReplay), batch.to_beat)};
  lap("timing");
  for (size_t i = 0; i < admitted.size(); ++i) {
    if (admitted[i].owner == Step::kVendor) {
      const Timing other = result.vendor_timing.value_or(timings[i]);
      result.vendor_timing = std::ranges::min(timings[i], other, {}, &Timing::microseconds);
      result.vendor_timing->apart = std::min(timings[i].apart, other.apart);
    } else {
      result.ours.push_back({.status = Status::kRight, .timing = timings[i]});
    }
  }
  return result;
}

void serve(Channel& channel) {
  Server server(channel);
  const protocol::Failure failure = serve_until_failure(server, channel);
  try {
    channel.send(protocol::encode(failure));
  } catch (const ChannelError&) {
    log(LogLevel::kDebug, "the worker's caller has gone: {}", failure.message);
  }
}

}  // namespace tilewright::worker
