#include "analysis/cluster_reduction.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"

namespace tilewright {

BlockPtr reduction_across_ctas(const Program& program, const Loop& loop) {
  if (unit_of(loop) != Unit::kCluster || loop.extent == 1) return nullptr;
  const Body* body = &loop.body;
  while (body->size() == 1 && std::holds_alternative<LoopPtr>(body->front())) {
    body = &std::get<LoopPtr>(body->front())->body;
  }
  const auto* block = body->size() == 1 ? std::get_if<BlockPtr>(body->data()) : nullptr;
  const bool reduces = block != nullptr && feeds_reduction(loop, **block) &&
                       program.buffer((*block)->target.buffer).scope == Scope::kRegister;
  return reduces ? *block : nullptr;
}

std::vector<LoopPtr> exchanging_loops(const Program& program, const Loop& parent) {
  std::vector<LoopPtr> loops;
  for (const Stmt& stmt : parent.body) {
    const auto* loop = std::get_if<LoopPtr>(&stmt);
    if (loop != nullptr && unit_of(**loop) == Unit::kCluster) loops.push_back(*loop);
  }
  const auto reduces = [&](const LoopPtr& loop) {
    return reduction_across_ctas(program, *loop) != nullptr;
  };
  if (std::ranges::none_of(loops, reduces)) loops.clear();
  return loops;
}

}  // namespace tilewright
