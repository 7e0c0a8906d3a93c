#include "runtime/run_on_device.h"

#include <algorithm>

#include "support/text.h"

namespace tilewright {
namespace {

void check_tensors(std::span<const Placement> wanted, std::span<const Tensor> given) {
  if (given.size() != wanted.size()) {
    fail<InputError>("expected {} inputs ({}), but got {}", wanted.size(),
                     join(wanted, ", ", &Placement::name), given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].type == wanted[i].type && given[i].shape == wanted[i].shape) continue;
    fail<InputError>("'{}' must be {}[{}], but is {}[{}]", wanted[i].name,
                     to_string(wanted[i].type), join(wanted[i].shape, ", "),
                     to_string(given[i].type), join(given[i].shape, ", "));
  }
}

/// Passes on the row-major position of each element whose bytes all hold the poison.
template <typename Visit>
void for_each_poisoned(const Placement& place, const std::byte* first, std::byte poison,
                       Visit visit) {
  const int64_t width = byte_size(place.type);
  place.for_each_run([&](int64_t dense, int64_t placed, int64_t bytes) {
    const std::byte* run = first + placed;
    for (int64_t at = std::find(run, run + bytes, poison) - run; at < bytes;) {
      const int64_t element = at - (at % width);
      at = element + width;
      if (std::count(run + element, run + at, poison) == width) visit((dense + element) / width);
      at = std::find(run + at, run + bytes, poison) - run;
    }
  });
}

/// `written` is the tensor's placement, or its first rows.
void check_strays(const DeviceTensor& tensor, const std::byte* first, const Placement& written,
                  std::byte poison) {
  if (tensor.count_strays(first, written, poison) == 0) return;
  const int64_t outside = tensor.count_strays(first, tensor.placement(), poison);
  if (outside > 0) throw Error(tensor.describe_strays(outside));
  fail<Error>("the kernel wrote {} beyond its {} rows", written.name, written.shape.front());
}

}  // namespace

GuardedRun::GuardedRun(const kir::Plan& plan, const Binary& binary, std::span<const int64_t> sizes,
                       int ordinal)
    : sizes_(sizes.begin(), sizes.end()) {
  check_sizes(plan, sizes);
  device_ =
      open_device(resolve_target(is_cpu(plan.arch) ? "cpu" : fmt::format("cuda:{}", ordinal)));
  kernels_ = load_executable(device_->target(), plan, binary);
  for (const Placement& place : Placement::of(plan, BufferRole::kInput, sizes)) {
    inputs_.emplace_back(*device_, place);
  }
  for (const Placement& place : Placement::of(plan, BufferRole::kOutput, sizes)) {
    outputs_.emplace_back(*device_, place);
  }
}

std::vector<Placement> GuardedRun::run() const {
  const DeviceTensor workspace(
      *device_, Placement::flat("the workspace", DType::kU8, kernels_->workspace_bytes()));
  std::vector<void*> pointers;
  for (const auto* tensors : {&inputs_, &outputs_}) {
    for (const DeviceTensor& tensor : *tensors) pointers.push_back(tensor.data());
  }

  const auto run_over = [&](std::byte poison, const auto& note_poisoned) {
    workspace.poison(poison);
    for (const DeviceTensor& output : outputs_) output.poison(poison);
    kernels_->launch({pointers, sizes_, workspace.data(), device_->queue()});
    workspace.read([&](const std::byte* first) {
      check_strays(workspace, first, workspace.placement(), poison);
    });
    std::vector<Placement> written = written_outputs(*device_, kernels_->plan(), pointers, sizes_);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i].read([&](const std::byte* first) {
        check_strays(outputs_[i], first, written[i], poison);
        for_each_poisoned(written[i], first, poison,
                          [&](int64_t position) { note_poisoned(i, position); });
      });
    }
    return written;
  };

  // An element is unwritten if it holds the poison after both runs. The results that stay are those
  // over NaN, in which a read of unwritten memory shows.
  std::vector<std::vector<bool>> suspects(outputs_.size());
  run_over(kPoisons[1], [&](size_t output, int64_t position) {
    if (suspects[output].empty()) suspects[output].resize(outputs_[output].placement().elements());
    suspects[output][position] = true;
  });
  return run_over(kPoisons[0], [&](size_t output, int64_t position) {
    if (suspects[output].empty() || !suspects[output][position]) return;
    const Placement& place = outputs_[output].placement();
    fail<Error>("the kernel left {} unwritten", element_name(place.name, place.shape, position));
  });
}

std::vector<Tensor> run_on_device(const kir::Plan& plan, const Binary& binary,
                                  std::span<const Tensor> inputs, std::span<const int64_t> sizes,
                                  int ordinal) {
  check_sizes(plan, sizes);
  check_tensors(Placement::of(plan, BufferRole::kInput, sizes), inputs);
  const GuardedRun guarded(plan, binary, sizes, ordinal);
  for (size_t i = 0; i < inputs.size(); ++i) guarded.inputs()[i].upload(inputs[i]);
  std::vector<Tensor> results;
  for (const Placement& written : guarded.run()) {
    const DeviceTensor& output = guarded.outputs()[results.size()];
    Tensor& result = results.emplace_back(Tensor::zeros(written.type, written.shape));
    output.read([&](const std::byte* first) { written.gather(0, result.data, first); });
  }
  return results;
}

}  // namespace tilewright
