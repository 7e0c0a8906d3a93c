// What the library and an export cost a program that uses them. ../README.md has the method.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>

#include "analysis/program_facts.h"
#include "benchmarks/library/bare_launch.h"
#include "frontend/workload.h"
#include "runtime/shared_library.h"
#include "search/measure/candidate.h"
#include "search/measure/worker/machine/machine.h"
#include "search/records/queries.h"
#include "tilewright/tilewright.h"

namespace tilewright::benchmarks {
namespace {

struct Request {
  std::string workload;
  std::string database;
  std::string target = "auto";
  std::vector<int64_t> sizes;
  std::string exported;
  std::string name;
};

template <typename Work>
double microseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

double median_of(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

Kernel timed_load(const Request& request) {
  std::vector<Kernel> kernels;
  std::vector<double> times(9);
  for (double& time : times) {
    time = microseconds_of([&] {
      kernels.push_back(
          load(parse(request.workload), Database(request.database), {.target = request.target}));
    });
  }
  if (kernels.front().origin() != Origin::kTuned) fail<InputError>("tune the workload first");
  fmt::print("load      {:.1f} ms at first, then {:.1f} ms\n", times.front() / 1e3,
             median_of(times) / 1e3);
  return kernels.front();
}

/// A tuned kernel, with operands to launch it on.
class Bench {
 public:
  explicit Bench(const Request& request)
      : machine_(worker::open_machine(device_name(resolve_target(request.target)))),
        kernel_(timed_load(request)),
        sizes_(request.sizes.empty() ? largest_sizes(impl_of(parse(request.workload)).program)
                                     : request.sizes),
        plan_(make_candidate(kernel_.schedule(sizes_)).plan),
        outputs_(Placement::of(plan_, BufferRole::kOutput, sizes_)),
        operands_(*machine_, computation_of(parse(request.workload))->timing_case(sizes_),
                  Placement::of(plan_, BufferRole::kInput, sizes_), outputs_),
        workspace_(device().allocate(static_cast<int64_t>(kernel_.workspace_bytes()))),
        options_{sizes_, workspace_.data(), device().queue()} {}

  /// In batches that are too short to fill the driver's queue.
  void time_launches() const {
    const auto* gpu = dynamic_cast<const GpuDevice*>(&device());
    if (gpu == nullptr) return;
    constexpr int kBatch = 100;
    const ContextScope scope(gpu->context());
    const std::span<void* const> tensors = operands_.tensors(0);
    const std::vector<Argument> arguments(tensors.begin(), tensors.end());
    const auto ours = [&] { kernel_(arguments, options_); };
    const BareLaunch bare(gpu->stream(), plan_, ours);
    const auto time = [&](const auto& launch) {
      device().synchronize();
      return microseconds_of([&] {
               for (int i = 0; i < kBatch; ++i) launch();
             }) /
             kBatch;
    };
    std::vector<double> our_times;
    std::vector<double> bare_times;
    for (int round = 0; round < 21; ++round) {
      our_times.push_back(time(ours));
      bare_times.push_back(time(bare));
    }
    fmt::print("launch    {:.2f} us of the host's time, {:.2f} us above the driver's alone\n",
               median_of(our_times), median_of(our_times) - median_of(bare_times));
  }

  /// Returns whether it gives the very bytes that the library does.
  bool time_export(const std::string& file, const std::string& name) const {
    using Entry = int(void* const*, const int64_t*, void*, void*);
    const SharedLibrary library{std::filesystem::absolute(file)};
    auto* const entry = library.find<Entry>((name + "_launch_array").c_str());
    const std::function exported = [&](int64_t turn) {
      const int status =
          entry(operands_.tensors(turn).data(), sizes_.data(), options_.workspace, options_.stream);
      if (status != 0)
        fail<Error>("{}", library.find<const char*(int)>((name + "_error").c_str())(status));
    };
    const std::function ours = [&](int64_t turn) {
      const std::span<void* const> tensors = operands_.tensors(turn);
      kernel_(std::vector<Argument>(tensors.begin(), tensors.end()), options_);
    };
    const bool is_same = result_of(exported) == result_of(ours);

    const double rough = device().time([&] { ours(0); });
    const auto replayable = [&](const std::function<void(int64_t)>& launch) {
      return machine_->replayable({launch, rough, operands_.copies()}, worker::kRaceReplay);
    };
    const std::vector<Timing> times =
        worker::time_in_turn(std::array{replayable(ours), replayable(exported)}, 600e3);
    fmt::print("export    {:.2f} us against the library's {:.2f} us: {:+.1f}%; {} bytes\n",
               times[1].microseconds, times[0].microseconds,
               100 * ((times[1].microseconds / times[0].microseconds) - 1),
               is_same ? "the same" : "DIFFERENT");
    return is_same;
  }

 private:
  const Device& device() const { return machine_->device(); }

  std::vector<std::vector<std::byte>> result_of(const std::function<void(int64_t)>& launch) const {
    const std::span<void* const> addresses = operands_.tensors(0).last(outputs_.size());
    const auto address = [&](size_t i) { return static_cast<std::byte*>(addresses[i]); };
    for (size_t i = 0; i < outputs_.size(); ++i) {
      device().fill(address(i), outputs_[i].bytes(), kPoisons[0]);
    }
    launch(0);
    std::vector<std::vector<std::byte>> results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      device().download(results.emplace_back(outputs_[i].bytes()), address(i));
    }
    return results;
  }

  std::unique_ptr<worker::Machine> machine_;
  Kernel kernel_;
  std::vector<int64_t> sizes_;
  kir::Plan plan_;
  std::vector<Placement> outputs_;
  worker::Rotation operands_;
  DeviceMemory workspace_;
  LaunchOptions options_;
};

}  // namespace
}  // namespace tilewright::benchmarks

int main(int argc, char** argv) try {
  tilewright::benchmarks::Request request;
  CLI::App app("Times loading a tuned kernel, launching it, and its export");
  app.add_option("workload", request.workload, "A preset line, or a program")->required();
  app.add_option("--db", request.database, "The database in which it is tuned")->required();
  app.add_option("--target", request.target, "auto, cuda:N or cpu");
  app.add_option("--sizes", request.sizes, "The ranged sizes; else the largest");
  CLI::Option* name = app.add_option("--name", request.name, "The export's name");
  app.add_option("--export", request.exported, "The export, as a shared library")->needs(name);
  CLI11_PARSE(app, argc, argv);

  const tilewright::benchmarks::Bench bench(request);
  bench.time_launches();
  return request.exported.empty() || bench.time_export(request.exported, request.name) ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "library_bench: {}\n", error.what());
  return 1;
}
