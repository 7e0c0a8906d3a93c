#include "search/api/aliasing.h"

#include <algorithm>
#include <cstdint>

#include "search/measure/candidate.h"

namespace tilewright {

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
                         std::span<const int64_t> sizes, ByteRange workspace,
                         ByteRange prepared) const {
  if (workspace.meets(prepared)) fail<InputError>("the workspace overlaps the prepared memory");
  const auto bytes_of = [&](size_t position) {
    const kir::Global& global = plan.globals[position];
    if (global.is_constant) return ByteRange{};
    return ByteRange::at(tensors[position],
                         plan.span(global, sizes) * byte_size(global.memory->type));
  };
  for (size_t second = 0; second < tensors.size(); ++second) {
    const ByteRange bytes = bytes_of(second);
    if (bytes.meets(workspace)) fail<InputError>("{} overlaps the workspace", names_[second]);
    if (second >= inputs_ && bytes.meets(prepared)) {
      fail<InputError>("the output {} overlaps the prepared memory", names_[second]);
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
