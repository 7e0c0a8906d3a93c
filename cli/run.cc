#include <algorithm>

#include "analysis/program_facts.h"
#include "cli/arrays.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "cli/run_model.h"
#include "frontend/npy.h"
#include "frontend/workload.h"
#include "runtime/device.h"
#include "runtime/run_on_device.h"
#include "search/cost/roofline.h"
#include "search/measure/candidate.h"
#include "search/measure/check.h"
#include "search/records/queries.h"
#include "simulate/simulate.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

/// The device to run on; nothing to simulate.
std::optional<Target> device_to_run_on(const Options& options, const Target& target) {
  if (options.simulate) return std::nullopt;
  std::optional<Target> device = find_device(target);
  if (!device)
    fail<InputError>("nothing in this machine runs {}; add --simulate", target.arch_name());
  return device;
}

/// Checks each kernel on inputs of our own. Returns the last one's time, if it has one.
std::optional<double> check_each(const Loaded& kernels, const std::optional<Target>& device) {
  const std::unique_ptr<Measurer> measurer = device ? make_measurer(*device) : nullptr;
  const Measurement result = kernels.verify(measurer.get());
  if (result.status != Status::kRight) {
    refuse("{}: {}", to_string(result.status), result.message);
  }
  return result.timing ? std::optional(result.timing->microseconds) : std::nullopt;
}

/// One launch, whose outputs are saved.
struct Job {
  const Computation* computation = nullptr;
  const Candidate* candidate = nullptr;
  Inputs inputs;
  /// For each output.
  std::vector<std::optional<std::filesystem::path>> files;

  std::optional<Coding> coding_of(size_t output) const {
    const Program& program = computation->program();
    return program.buffer(program.with_role(BufferRole::kOutput).at(output)).coding;
  }
};

/// The user's arrays, or else inputs of our own.
std::vector<Tensor> input_tensors(Job& job) {
  if (job.inputs.arrays.empty()) {
    return inputs_from(job.computation->check_cases(job.inputs.sizes, 0).front(),
                       job.computation->program(), job.inputs.sizes);
  }
  return map_to_vector(job.inputs.arrays, [](NpyReader& array) { return array.read(); });
}

/// Gives the computation's complaint, if it has one.
std::optional<std::string> simulate_and_save(Job& job) {
  const std::vector<Tensor> inputs = input_tensors(job);
  const std::vector<Tensor> outputs = simulate(job.candidate->plan, inputs, job.inputs.sizes);
  for (size_t i = 0; i < job.files.size(); ++i) {
    if (job.files[i]) write_npy(*job.files[i], outputs[i], job.coding_of(i));
  }
  return job.computation->complaint(
      [&](size_t tensor, int64_t position) { return inputs[tensor].get(position); },
      [&](size_t tensor, int64_t position) { return outputs[tensor].get(position); },
      job.inputs.sizes);
}

ElementReader reader_of(const std::vector<DeviceTensor>& tensors) {
  return [&tensors](size_t tensor, int64_t position) {
    const Placement& place = tensors[tensor].placement();
    Tensor one = Tensor::zeros(place.type, {});
    tensors[tensor].read([&](const std::byte* first) { place.gather(position, one.data, first); });
    return one.get(0);
  };
}

/// The same on a device. Arrays go straight between their files and its memory.
std::optional<std::string> launch_and_save(Job& job, const Target& device) {
  const GuardedRun guarded(job.candidate->plan, job.candidate->binary, job.inputs.sizes,
                           device.device.value_or(0));
  if (job.inputs.arrays.empty()) {
    const std::vector<Tensor> own = input_tensors(job);
    for (size_t i = 0; i < own.size(); ++i) guarded.inputs()[i].upload(own[i]);
  }
  for (size_t i = 0; i < job.inputs.arrays.size(); ++i) {
    NpyReader& array = job.inputs.arrays[i];
    const DeviceTensor& input = guarded.inputs()[i];
    const Placement place =
        array.is_fortran_order() ? input.placement().transposed() : input.placement();
    input.write([&](std::byte* first) {
      array.read([&](int64_t position, auto piece) { place.scatter(position, piece, first); });
    });
  }
  const std::vector<Placement> written = guarded.run();
  for (size_t i = 0; i < job.files.size(); ++i) {
    if (!job.files[i]) continue;
    guarded.outputs()[i].read([&](const std::byte* first) {
      write_npy(
          *job.files[i], written[i].type, written[i].shape,
          [&](int64_t position, auto piece) { written[i].gather(position, piece, first); },
          job.coding_of(i));
    });
  }
  return job.computation->complaint(reader_of(guarded.inputs()), reader_of(guarded.outputs()),
                                    job.inputs.sizes);
}

Exit run_one(const Options& options, const Request& request, const DesignSpace& space) {
  const std::shared_ptr<const Computation> computation = computation_of(space.workload);
  const Program& program = computation->program();
  const bool checks = options.inputs.empty();
  const auto files = output_files(program, options.outputs);
  Inputs inputs =
      checks ? Inputs{.sizes = largest_sizes(program)} : open_inputs(program, options.inputs);
  const std::optional<Target> device = device_to_run_on(options, space.target);
  if (!device) warn_if_long_to_simulate(space.workload, inputs.sizes);

  const Chosen chosen = request.choose(space);
  const Candidate& candidate =
      chosen.kernels.parts[chosen.kernels.part_for(inputs.sizes)].candidate;
  std::optional<double> microseconds;
  std::string summary = "ran";
  if (checks) {
    microseconds = check_each(chosen.kernels, device);
    summary = "right";
  }
  summary += device ? " on " + device->card : " in the simulator, for " + space.target.arch_name();
  if (microseconds) {
    summary +=
        ": " + describe_time(space.workload, peaks_of(space.workload, *device), *microseconds);
  }

  if (!checks || !options.outputs.empty()) {
    Job job{computation.get(), &candidate, std::move(inputs), files};
    // The outputs are saved even so, since they are well defined all the same.
    if (const auto complaint = device ? launch_and_save(job, *device) : simulate_and_save(job)) {
      throw Error(*complaint);
    }
    for (const auto& file : files) {
      if (file) summary += "\n  saved " + file->string();
    }
  }
  print_result(options.json
                   ? Object(space.workload)
                         .set("target", space.target.arch_name())
                         .set("origin", chosen.origin)
                         .set("intrinsics", intrinsics_of(state_of(candidate.schedule).trace))
                         .set("checked", checks)
                         .set("time_us", microseconds)
                         .line()
                   : title_of(space.workload) + "\n  " + summary);
  return Exit::kDone;
}

}  // namespace

Exit run_command(const Options& options) {
  if (runs_whole_model(options)) return run_whole_model(options);
  const Request request(options);
  if (request.spaces().size() > 1 && !(options.inputs.empty() && options.outputs.empty())) {
    fail<InputError>("--in and --out take one workload, but this list has {}",
                     request.spaces().size());
  }
  return request.for_each_space(
      [&](const DesignSpace& space) { return run_one(options, request, space); });
}

}  // namespace tilewright::cli
