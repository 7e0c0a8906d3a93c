// elide_zero_init takes accumulators that are zeroed just before an unrolled run of MMAs, drops the
// zeroing, and has the first MMA on each register overwrite it. That halves what threads do for
// sums that start anew at every step, as FP8's partial sums do. It refuses nothing: the zeroing
// stays unless the MMAs are sure to run and to cover every register.
//
//   for ...
//     Sum_partial[...] = 0.0
//   for k1 < 4  unrolled             =>   for k1 < 4  unrolled
//     wgmma(Sum_partial[0], ...)            wgmma(Sum_partial[0], ...)  from zero unless 0 < k1

#include <algorithm>

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// The register buffer that the node sets to zero, if that is all it does.
std::optional<BufferId> zeroed_by(const Node& node) {
  if (const auto* assign = node.as<Assign>()) {
    const auto* value = assign->value.as<Scalar>();
    if (value == nullptr || value->bits != 0) return std::nullopt;
    return assign->target.buffer;
  }
  return node.body.size() == 1 ? zeroed_by(node.body[0]) : std::nullopt;
}

/// Has the MMAs under `node` overwrite `sums`, if they are sure to run and to cover all of it.
bool overwrite(Context& context, Node& node, BufferId sums) {
  std::vector<Var> loops;
  Node* inner = &node;
  const bool is_in_stream = context.resources.pipelines.size() > 1;
  for (; inner->body.size() == 1; inner = inner->body.data()) {
    if (has_mode<Pipelined>(*inner) && inner->as<For>()->extent == 1 && is_in_stream) continue;
    if (inner->mode<Unrolled>() != nullptr && inner->as<For>()->extent != 0) {
      loops.push_back(inner->as<For>()->var);
    } else if (inner->as<Team>() == nullptr || !inner->as<Team>()->guard.empty()) {
      return false;
    }
  }
  auto* issue = inner->as<Issue>();
  if (issue == nullptr || !issue->intrinsic->can_overwrite) return false;
  const Access& result = issue->operands[0].access;
  int64_t covered = std::get<Fragment>(issue->intrinsic->operands[0]).registers();
  Index earlier;
  for (const Var& loop : loops) {
    if (result.indices[0].mentions(loop)) {
      covered *= loop.range().count();
    } else {
      earlier += loop;
    }
  }
  if (result.buffer != sums || covered != context.symbols.memory(sums)->elements) return false;
  issue->accumulates = context.symbols.condition(Guard().require(earlier - 1));
  return true;
}

}  // namespace

void elide_zero_init(Context& context) {
  for (Role& role : context.roles) {
    for_each_node(role.body, [&](Node& parent) {
      Nodes& nodes = parent.body;
      for (size_t i = nodes.size(); i-- > 1;) {
        const std::optional<BufferId> sums = zeroed_by(nodes[i - 1]);
        if (sums && overwrite(context, nodes[i], *sums)) {
          nodes.erase(nodes.begin() + static_cast<ptrdiff_t>(i) - 1);
        }
      }
    });
  }
}

}  // namespace tilewright::lowering
