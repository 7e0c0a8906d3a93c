// The worker's judge, with kernels that run on the host's tensors.
#pragma once

#include <cstring>

#include "runtime/device.h"
#include "search/measure/worker/machine/host.h"
#include "search/measure/worker/output_checker.h"
#include "tests/support/checking.h"

namespace tilewright::testing {

inline RunKernel evaluated(const Workload& workload, const std::vector<int64_t>& sizes = {}) {
  return [=](std::span<const Tensor> inputs) {
    return evaluate(impl_of(workload).program, inputs, sizes);
  };
}

class HostChecker {
 public:
  /// The evaluator stands in for the reference kernels.
  explicit HostChecker(const Workload& workload, std::vector<int64_t> sizes = {},
                       bool has_reference = true)
      : sizes_(std::move(sizes)),
        plan_(plan_of(reference_schedule(workload, hopper()))),
        checker_(host_, *computation_of(workload), sizes_, plan_,
                 has_reference ? launch_of(evaluated(workload, sizes_)) : worker::Launch()) {}

  /// Why the kernel is refused, if it is.
  std::optional<std::string> refusal(const RunKernel& run) { return refusal_of(launch_of(run)); }

  std::optional<std::string> refusal_of(const worker::Launch& launch) {
    try {
      checker_.check(launch, [](std::byte) {}, [](std::byte) {});
    } catch (const worker::WrongResult& error) {
      return error.what();
    }
    return std::nullopt;
  }

  worker::Launch launch_of(RunKernel run) const {
    return [this, run = std::move(run)](std::span<void* const> tensors) {
      auto pointer = tensors.begin();
      std::vector<Tensor> inputs;
      for (const Placement& place : Placement::of(plan_, BufferRole::kInput, sizes_)) {
        Tensor& input = inputs.emplace_back(Tensor::zeros(place.type, place.shape));
        const auto* data = static_cast<const std::byte*>(*pointer++);
        place.for_each_run([&](int64_t dense, int64_t placed, int64_t bytes) {
          std::memcpy(&input.data[dense], data + placed, bytes);
        });
      }
      const std::vector<Tensor> outputs = run(inputs);
      auto output = outputs.begin();
      for (const Placement& place : Placement::of(plan_, BufferRole::kOutput, sizes_)) {
        auto* data = static_cast<std::byte*>(*pointer++);
        place.for_each_run([&](int64_t dense, int64_t placed, int64_t bytes) {
          std::memcpy(data + placed, &output->data[dense], bytes);
        });
        ++output;
      }
    };
  }

 private:
  worker::Host host_{resolve_target("cpu")};
  std::vector<int64_t> sizes_;
  kir::Plan plan_;
  worker::OutputChecker checker_;
};

}  // namespace tilewright::testing
