#include "search/api/aliasing.h"

#include <algorithm>
#include <cstdint>

#include "search/measure/candidate.h"

namespace tilewright {
namespace {

struct ByteRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  static ByteRange at(const void* address, int64_t bytes) {
    const auto begin = reinterpret_cast<std::uintptr_t>(address);
    return {begin, begin + bytes};
  }
  bool meets(const ByteRange& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

}  // namespace

AliasingRule::AliasingRule(const Workload& workload) {
  const std::shared_ptr<const Computation> computation = computation_of(workload);
  const Program& program = computation->program();
  std::vector<BufferId> buffers = program.with_role(BufferRole::kInput);
  inputs_ = buffers.size();
  std::ranges::copy(program.with_role(BufferRole::kOutput), std::back_inserter(buffers));
  for (const BufferId buffer : buffers) names_.push_back(program.buffer(buffer).name);

  for (size_t input = 0; input < inputs_; ++input) {
    for (size_t output = inputs_; output < buffers.size(); ++output) {
      if (computation->may_run_in_place(buffers[input], buffers[output])) {
        in_place_.emplace_back(input, output);
      }
    }
  }
}

void AliasingRule::check(const kir::Plan& plan, std::span<void* const> tensors,
                         std::span<const int64_t> sizes, const void* workspace,
                         int64_t workspace_bytes) const {
  const auto bytes_of = [&](size_t position) {
    const kir::Global& global = plan.globals[position];
    return ByteRange::at(tensors[position],
                         plan.span(global, sizes) * byte_size(global.memory->type));
  };
  for (size_t second = 0; second < tensors.size(); ++second) {
    const ByteRange bytes = bytes_of(second);
    if (bytes.meets(ByteRange::at(workspace, workspace_bytes))) {
      fail<InputError>("{} overlaps the workspace", names_[second]);
    }
    for (size_t first = 0; second >= inputs_ && first < second; ++first) {
      if (!bytes.meets(bytes_of(first))) continue;
      if (std::ranges::count(in_place_, std::pair(first, second)) == 0) {
        fail<InputError>("the output {} overlaps {}", names_[second], names_[first]);
      }
      if (tensors[first] != tensors[second]) {
        fail<InputError>("the output {} may be the very memory of {}, but overlaps it in part",
                         names_[second], names_[first]);
      }
    }
  }
}

}  // namespace tilewright
