#include "analysis/in_place.h"

#include <algorithm>
#include <optional>
#include <set>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"

namespace tilewright {
namespace {

/// The outputs that `source` feeds, directly or through temporaries. Nothing if one of its elements
/// feeds another place than its own.
std::optional<std::set<BufferId>> outputs_fed_in_place(const Program& program, BufferId source) {
  std::vector<BufferId> fed{source};
  std::set<BufferId> outputs;
  for (size_t i = 0; i < fed.size(); ++i) {
    for (const BlockSite& block : readers_of(program, fed[i])) {
      const auto strays = [&](const Access& load) {
        return load.buffer == fed[i] && load.indices != block->target.indices;
      };
      if (block->combine || std::ranges::any_of(loads_of(*block), strays) ||
          tables_of(*block).contains(fed[i])) {
        return std::nullopt;
      }
      const BufferId result = block->target.buffer;
      if (program.buffer(result).role != BufferRole::kTemporary) {
        outputs.insert(result);
      } else if (std::ranges::count(fed, result) == 0) {
        fed.push_back(result);
      }
    }
  }
  return outputs;
}

bool is_at_most(const std::optional<std::set<BufferId>>& fed, BufferId output) {
  return fed && fed->size() == fed->count(output);
}

bool are_laid_out_alike(const Buffer& a, const Buffer& b) {
  return !a.is_constant && byte_size(a.type) == byte_size(b.type) && a.shape == b.shape &&
         a.strides == b.strides;
}

}  // namespace

bool may_run_in_place(const Program& program, BufferId input, BufferId output) {
  return are_laid_out_alike(program.buffer(input), program.buffer(output)) &&
         is_at_most(outputs_fed_in_place(program, input), output);
}

Program with_aliases_marked(Program program) {
  const std::vector<BufferId> outputs = program.with_role(BufferRole::kOutput);
  for (const BufferId input : program.with_role(BufferRole::kInput)) {
    const std::optional<std::set<BufferId>> fed = outputs_fed_in_place(program, input);
    for (const BufferId output : outputs) {
      if (!is_at_most(fed, output) ||
          !are_laid_out_alike(program.buffer(input), program.buffer(output)))
        continue;
      for (const BufferId id : {input, output}) {
        Buffer buffer = program.buffer(id);
        buffer.may_alias = true;
        program.replace(id, std::move(buffer));
      }
    }
  }
  return program;
}

}  // namespace tilewright
