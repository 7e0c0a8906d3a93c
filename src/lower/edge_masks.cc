// confine_masks takes each masked assignment of registers in a loop over a product's tiles, and
// applies the mask only in the iterations that it cuts through. It refuses nothing.
//
//   for i, j                                       for i, j
//     X[i, j] = S[i, j]                       =>     X[i, j] = S[i, j]
//         where 128 * j0 + j < N else -inf         if N < 128 * j0 + 128
//                                                    for i, j
//                                                      X[i, j] = X[i, j] where ... else -inf

#include <algorithm>

#include "analysis/masks.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

bool is_matrix_instruction(const Node& node) {
  return node.as<Issue>() != nullptr && node.as<Issue>()->intrinsic->matrix_cycles > 0;
}

class MaskConfiner {
 public:
  MaskConfiner(const Context& context, const Role& role) : context_(context), role_(role) {}

  void confine(Nodes& nodes) const {
    Nodes confined;
    for (Node& node : nodes) {
      std::vector<Var> inner{role_.thread};
      Node& core = core_of(node, inner);
      if (core.as<Assign>() != nullptr) {
        append(confined, split(node, *core.as<Assign>(), inner));
        continue;
      }
      confine(node.body);
      confined.push_back(std::move(node));
    }
    nodes = std::move(confined);
  }

 private:
  static Node& core_of(Node& nest, std::vector<Var>& indices) {
    if (nest.body.size() != 1 || !(has_mode<Unrolled>(nest) || has_mode<Vectorized>(nest))) {
      return nest;
    }
    indices.push_back(nest.as<For>()->var);
    return core_of(nest.body[0], indices);
  }

  bool is_register(const Access& access) const {
    return context_.buffer(access.buffer).scope == Scope::kRegister;
  }

  bool is_always_inside(const Access& load) const {
    const Buffer& buffer = context_.buffer(load.buffer);
    if (load.indices.size() != 1) return false;
    int64_t elements = context_.symbols.memory(load.buffer)->elements;
    if (buffer.scope == Scope::kGlobal) {
      elements = 1;
      for (const Index& extent : buffer.shape) elements *= extent.range().min;
    }
    const Interval offsets = load.indices[0].range();
    return offsets.min >= 0 && offsets.max < elements;
  }

  /// Nothing if the value has no mask, or one that keeps a load within its tensor.
  std::optional<Where> mask_of(const Expr& value) const {
    const auto* where = value.as<Where>();
    if (where == nullptr) return as_mask(value);
    bool is_safe = where->outside.as<Scalar>() != nullptr;
    for_each_load(where->inside, [&](const Access& load, const Guard&) {
      is_safe = is_safe && is_always_inside(load);
    });
    return is_safe ? std::optional(*where) : std::nullopt;
  }

  /// `assign` is the core of `nest`, whose loops and threads have the indices `inner`.
  Nodes split(const Node& nest, Assign& assign, const std::vector<Var>& inner) const {
    const auto is_inner = [&](const Var& var) { return std::ranges::count(inner, var) != 0; };
    const std::vector<Access> accesses = accesses_of({assign});
    if (!is_register(accesses.front()) ||
        std::ranges::count(accesses, assign.target.buffer, &Access::buffer) > 1) {
      return {nest};
    }
    const Expr own = context_.program.load(assign.target);
    Expr value = assign.value;
    Nodes masks;
    while (const std::optional<Where> mask = mask_of(value)) {
      Guard kept;
      Nodes added;
      for (const Index& condition : mask->guard.conditions()) {
        const Separated parts = separate(condition, is_inner);
        const Index everywhere = parts.outer + parts.inner.range().min;
        if (everywhere.range().max < 0) {
          kept.require(condition);
          continue;
        }
        assign.value = Expr::where(Guard().require(condition), own, mask->outside);
        append(added, when(Guard().require_less(everywhere, 0), {nest}));
      }
      // An outer mask has the last word.
      masks.insert(masks.begin(), added.begin(), added.end());
      const bool is_last = !kept.empty() || mask->inside == value;
      value = Expr::where(kept, mask->inside, mask->outside);
      if (is_last) break;
    }
    assign.value = value;
    masks.insert(masks.begin(), nest);
    return masks;
  }

  const Context& context_;
  const Role& role_;
};

void confine_in_loops(const MaskConfiner& confiner, Nodes& nodes) {
  for (Node& node : nodes) {
    const bool is_multistage = has_mode<Pipelined>(node) && !node.mode<Pipelined>()->producer;
    const bool is_stream = (has_mode<Serial>(node) || has_mode<Overlapped>(node) ||
                            has_mode<Distributed>(node) || is_multistage) &&
                           any_node(node, is_matrix_instruction);
    is_stream ? confiner.confine(node.body) : confine_in_loops(confiner, node.body);
  }
}

}  // namespace

void confine_masks(Context& context) {
  Role& consumers = context.roles.front();
  confine_in_loops(MaskConfiner(context, consumers), consumers.body);
}

}  // namespace tilewright::lowering
