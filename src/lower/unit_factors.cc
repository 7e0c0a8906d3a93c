// skip_unit_factors takes each scaling in place of mma.sync's accumulators by a few factors, as a
// rolling update's repair is, and skips it in a thread whose factors are all one. Once a row's
// maximum has settled they mostly are. The branch also ends ptxas's basic block: in a single one,
// it delays a row's sum until the next product is done, and spills. It refuses nothing.
//
//   for i, d                         for changes < (F[0] == 1 and F[1] == 1 ? 0 : 1)
//     O[i, d] = O[i, d] * F[i]   =>    for i, d
//                                        O[i, d] = O[i, d] * F[i]

#include <set>

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// With fewer products for each factor, the test costs about what it saves.
constexpr int64_t kLeastScaledPerFactor = 16;

/// The accumulators of the matrix instructions that complete at once.
std::set<BufferId> synchronous_sums(Nodes& nodes) {
  std::set<BufferId> sums;
  for_each_node(nodes, [&](const Node& node) {
    const auto* issue = node.as<Issue>();
    if (issue != nullptr && issue->intrinsic->matrix_cycles > 0 &&
        !issues(node, Completion::kMmaGroup)) {
      sums.insert(issue->operands.front().access.buffer);
    }
  });
  return sums;
}

/// The product's target and its factor, if all that the unrolled nest does is `X = X * F`.
std::optional<std::pair<BufferId, BufferId>> as_scaling(const Node& nest) {
  if (nest.body.size() == 1 && (has_mode<Unrolled>(nest) || has_mode<Vectorized>(nest))) {
    return as_scaling(nest.body[0]);
  }
  const auto* assign = nest.as<Assign>();
  const auto* product = assign != nullptr ? assign->value.as<Apply>() : nullptr;
  if (product == nullptr || product->op != Op::kMul) return std::nullopt;
  const auto* scaled = product->operands[0].as<Access>();
  const auto* factor = product->operands[1].as<Access>();
  if (scaled == nullptr || factor == nullptr || *scaled != assign->target) return std::nullopt;
  return std::pair(scaled->buffer, factor->buffer);
}

void skip_scalings(Context& context, const std::set<BufferId>& sums, Nodes& nodes) {
  for (Node& node : nodes) {
    const auto scaling = as_scaling(node);
    if (!scaling || !sums.contains(scaling->first)) {
      skip_scalings(context, sums, node.body);
      continue;
    }
    const kir::Memory& factors = context.symbols.memory(scaling->second);
    if (factors->scope != Scope::kRegister ||
        factors->elements * kLeastScaledPerFactor >
            context.symbols.memory(scaling->first)->elements) {
      continue;
    }
    const kir::Expr one(Scalar::of(factors->type, 1));
    kir::Expr are_ones = kir::boolean(true);
    for (int64_t i = 0; i < factors->elements; ++i) {
      are_ones = kir::both(are_ones,
                           kir::compute(Op::kEqual, DType::kBool, {kir::load({factors, i}), one}));
    }
    node = {For{Var::below("changes", 1), 1, Serial{}, 0, kir::select(are_ones, 0, 1)}, {node}};
  }
}

}  // namespace

void skip_unit_factors(Context& context) {
  Nodes& body = context.roles.front().body;
  skip_scalings(context, synchronous_sums(body), body);
}

}  // namespace tilewright::lowering
