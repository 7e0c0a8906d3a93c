// vectorize_accesses takes each vectorized loop around one assignment, and leaves wide loads into
// registers, the same arithmetic unrolled on those, and a wide store. Each access gets its own
// width, so that an odd pitch on one side narrows nothing else. It refuses nothing: an access that
// is not known to be contiguous, aligned and uniformly guarded stays scalar.
//
//   for i1 < 4  vectorized                   move 4 to X_vector[0] from X[4 * thread]
//     Y[4 * thread + i1] =             =>    for i1 < 4  unrolled
//         exp(X[4 * thread + i1])              Y_vector[i1] = exp(X_vector[i1])
//                                            move 4 to Y[4 * thread] from Y_vector[0]

#include <algorithm>
#include <numeric>

#include "analysis/strides.h"
#include "ir/target.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

class Vectorizer {
 public:
  Vectorizer(Context& context, For loop, Assign assign)
      : context_(context), loop_(std::move(loop)), assign_(std::move(assign)) {}

  Nodes vectorize() {
    std::vector<std::pair<Access, Guard>> loads;
    for_each_load(assign_.value, [&](const Access& load, const Guard& guard) {
      loads.emplace_back(load, Guard(assign_.guard).require_all(guard));
    });
    for (const auto& [load, guard] : loads) {
      const auto under_another_guard = [&, &load = load, &guard = guard](const auto& other) {
        return other.first == load && other.second != guard;
      };
      if (std::ranges::none_of(loads, under_another_guard)) stage_load(load, guard);
    }

    Nodes store;
    if (const int64_t width = width_of(assign_.target, assign_.guard); width > 1) {
      const Access staged = add_staging(assign_.target);
      store = moves(assign_.guard, assign_.target, staged, width);
      assign_.target = staged;
      if (width == count()) assign_.guard = assign_.guard.substituted({loop_.var, 0});
      // Between two stagings, a guard would only cost a select for each element.
      const auto* copied = assign_.value.as<Access>();
      if (copied != nullptr && std::ranges::count(stagings_, copied->buffer) != 0)
        assign_.guard = {};
    }
    nodes_.push_back({For{loop_.var, loop_.extent, Unrolled{}}, {{assign_}}});
    append(nodes_, std::move(store));
    return std::move(nodes_);
  }

 private:
  int64_t count() const { return loop_.var.range().count(); }

  void stage_load(const Access& load, const Guard& guard) {
    bool is_read = false;
    for_each_load(assign_.value,
                  [&](const Access& other, const Guard&) { is_read |= other == load; });
    const int64_t width = width_of(load, guard);
    if (!is_read || width == 1) return;
    const Access staged = add_staging(load);
    // For a padded load, the registers are filled with the padding and then overwritten under the
    // guard. That saves a select for each element.
    if (const auto* padded = assign_.value.as<Where>(); padded != nullptr &&
                                                        padded->inside.as<Access>() != nullptr &&
                                                        padded->outside.as<Scalar>() != nullptr) {
      nodes_.push_back(
          {For{loop_.var, loop_.extent, Unrolled{}}, {{Assign{{}, staged, padded->outside}}}});
      assign_.value = Expr(padded->inside);
    }
    append(nodes_, moves(guard, staged, load, width));
    assign_.value = replace_loads(assign_.value, [&](const Expr& other) {
      return *other.as<Access>() == load ? Expr::load(other.type(), staged) : other;
    });
  }

  /// Declares a register for each element that the loop accesses there, and returns their access.
  Access add_staging(const Access& access) {
    const Buffer& source = context_.buffer(access.buffer);
    Access staged = context_.add_registers(source.name + "_vector", source.type, loop_, nodes_);
    stagings_.push_back(staged.buffer);
    return staged;
  }

  Nodes moves(const Guard& guard, const Access& to, const Access& from, int64_t width) const {
    const Var piece = Var::below(loop_.var.name(), count() / width);
    Nodes body = when(guard, {{Move{to, from, width}}});
    substitute(body, {loop_.var, width == count() ? Index(0) : piece * width});
    if (width == count()) return body;
    return {{For{piece, count() / width, Unrolled{}}, std::move(body)}};
  }

  /// The most elements that can go as one access.
  int64_t width_of(const Access& access, const Guard& guard) const {
    const Buffer& buffer = context_.buffer(access.buffer);
    if (buffer.scope == Scope::kRegister) return 1;
    int64_t width = std::gcd(count(), kWidestAccessBytes / byte_size(buffer.type));
    if (buffer.scope == Scope::kGlobal) {
      width = std::gcd(width, std::max<int64_t>(buffer.alignment / byte_size(buffer.type), 1));
    }
    // The offset of a shared access comes first, and its other indices choose a whole copy.
    std::vector<Stride> strides(access.indices.size(), Stride{0});
    strides.front() = Stride{1};
    if (buffer.scope == Scope::kGlobal) strides = flattened_strides(buffer);
    while (width > 1 && !is_one_vector(access, strides, guard, loop_.var, width)) width /= 2;
    return width;
  }

  Context& context_;
  For loop_;
  Assign assign_;
  Nodes nodes_;
  std::vector<BufferId> stagings_;
};

}  // namespace

void vectorize_accesses(Context& context) {
  for (Role& role : context.roles) {
    replace_nodes(role.body, has_mode<Vectorized>, [&](Node node) -> Nodes {
      For& loop = *node.as<For>();
      if (node.body.size() == 1 && node.body[0].as<Assign>() != nullptr) {
        return Vectorizer(context, loop, *node.body[0].as<Assign>()).vectorize();
      }
      loop.mode = Unrolled{};
      return {std::move(node)};
    });
  }
}

}  // namespace tilewright::lowering
