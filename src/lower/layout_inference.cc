// infer_layouts takes register buffers that are indexed like tiles, and finds the thread and the
// register that hold each element. An intrinsic's fragment dictates a layout; failing that, an
// access under bound loops does. A statement that touches a buffer with a layout is spread over the
// threads that own its elements, and so passes the layout on to the other register buffers that it
// touches. That is why a bias, a cast or a mask in an epilogue needs no code of its own. Each
// register access is left with one index, the register's number. A write to memory that several
// threads would repeat is left to the first. Where the owners of a reduction's terms differ, they
// combine them by shuffles (all_reduce.h), and each keeps a replica of the result.
//
// It refuses accesses that disagree on an element's thread, plain code on a WMMA fragment, and an
// instruction whose operand does not lie in consecutive registers.
//
//   register Sum: f32[128, 64]                       register Sum: f32[32] per thread
//   for i3 < 64                                      for i3 < 2  unrolled
//     for j1 < 64  vectorized                          for j1 < 8  unrolled
//       Sum[64 * (thread / 128) + i3, j1] = 0.0  =>      for j1_2 < 2  vectorized
//                                                          Sum[4 * j1 + 2 * i3 + j1_2] = 0.0
//   wgmma(Sum[64 * (thread / 128) + i3, j1], ...)    wgmma(Sum[0], ...)
//   tma_store(...)                                   if thread % 128 < 32 and thread % 32 < 1
//                                                      tma_store(...)

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "lower/all_reduce.h"
#include "lower/context.h"
#include "lower/passes.h"
#include "lower/register_layout.h"

namespace tilewright::lowering {
namespace {

bool is_plain_loop(const Node& node) {
  return node.mode<Serial>() != nullptr || node.mode<Unrolled>() != nullptr ||
         node.mode<Vectorized>() != nullptr;
}

bool is_statement(const Node& node) {
  return node.is_leaf() ||
         (is_plain_loop(node) && node.body.size() == 1 && is_statement(node.body[0]));
}

/// The digit `(index / lower) % extent` of a loop, which a digit of the thread takes over.
struct Takeover {
  int64_t lower = 1;
  int64_t extent = 1;
  int64_t thread_lower = 1;
};

/// Where the coordinates that a loop steps through overlap the layout's thread digits, lowest
/// first.
std::vector<Takeover> takeovers_of(const For& loop, const Access& access,
                                   const RegisterLayout& layout) {
  std::vector<Takeover> takeovers;
  for (const RegisterLayout::Digit& part : layout.thread_digits()) {
    for (const Term& term : access.indices[part.axis].terms()) {
      if (term.var() != loop.var || term.scale <= 0 || term.extent != Term::kUnbounded ||
          term.lower != 1) {
        continue;
      }
      const int64_t end = term.scale * loop.var.range().count();
      const int64_t low = std::max(term.scale, part.lower);
      const int64_t high = std::min(end, part.lower * part.extent);
      if (low < high && low % term.scale == 0 && low % part.lower == 0 && high % low == 0 &&
          end % high == 0) {
        takeovers.push_back({low / term.scale, high / low, part.step * (low / part.lower)});
      }
    }
  }
  std::ranges::sort(takeovers, {}, &Takeover::lower);
  return takeovers;
}

/// A leaf together with the loops that hold nothing else, and how a team shares its work.
class Statement {
 public:
  /// `root` is a leaf, or a chain of plain loops around one, which `team` threads run.
  Statement(Node& root, int64_t team, Guard around)
      : root_(&root), team_(team), runners_(std::move(around)) {
    const auto* issue = leaf().as<Issue>();
    if (issue == nullptr) return;
    const int64_t issuers = threads_in(issue->intrinsic->issuer);
    if (issuers > team) {
      refuse("{} is issued by {} threads, but stands in a loop that is bound to {}",
             to_string(issue->intrinsic->name), issuers, team);
    }
    busy_.push_back({1, issuers});
  }

  Node& leaf() const {
    Node* node = root_;
    while (!node->is_leaf()) node = node->body.data();
    return *node;
  }

  /// The conditions on the thread under which the statement runs, those of `elect` included.
  const Guard& runners() const { return runners_; }

  /// Has each thread run just the iterations in which it owns the element at `access`. Returns
  /// whether a loop was changed.
  bool distribute(const Access& access, const RegisterLayout& layout, const Var& thread) {
    if (leaf().as<Assign>() == nullptr) return false;
    for (Node* node = root_; !node->is_leaf(); node = node->body.data()) {
      if (distribute_loop(*node, access, layout, thread)) return true;
    }
    return false;
  }

  /// Lets threads share the terms of a reduction into registers, if the statement is one.
  void share_terms() {
    const auto* assign = leaf().as<Assign>();
    reduces_registers_ = assign != nullptr && assign->combine;
  }

  /// Once registers are numbered: has the threads that share a result's terms combine them.
  void combine_terms(Context& context) {
    if (!reduced_.empty()) *root_ = reduce_across_lanes(context, std::move(*root_), reduced_);
  }

  /// Where several threads would do the same work, guards it so that only the first does.
  void elect(const Var& thread) {
    std::ranges::sort(busy_, {}, &ThreadDigit::lower);
    Guard elected;
    int64_t covered = 1;
    for (const ThreadDigit& part : busy_) {
      if (part.lower % covered != 0) refuse("two loops of a block need the same threads");
      elected.require_less(digit(thread, covered, part.lower / covered), 1);
      covered = part.lower * part.extent;
    }
    elected.require_all(among_first(thread % team_, covered));
    runners_.require_all(elected);
    *root_ = std::move(when(elected, {std::move(*root_)}).front());
  }

 private:
  bool distribute_loop(Node& node, const Access& access, const RegisterLayout& layout,
                       const Var& thread) {
    const For loop = *node.as<For>();
    const std::vector<Takeover> takeovers = takeovers_of(loop, access, layout);
    const bool is_parallel = is_spatial(loop, *leaf().as<Assign>());
    if (takeovers.empty() || !(is_parallel || reduces_registers_) || !loop.extent.as_constant()) {
      return false;
    }

    const bool is_innermost = node.body[0].is_leaf();
    Nodes body = std::move(node.body);
    Index value;
    int64_t covered = 1;
    const auto keep_up_to = [&](int64_t lower) {
      if (lower == covered) return;
      const Var part = Var::below(loop.var.name(), lower / covered);
      For rest{part, lower / covered, Unrolled{}};
      if (is_innermost && covered == 1) rest.mode = Vectorized{};
      value += part * covered;
      body = {{std::move(rest), std::move(body)}};
    };
    for (const Takeover& takeover : takeovers) {
      if (takeover.lower % covered != 0 || takeover.thread_lower * takeover.extent > team_) {
        refuse("the threads that run loop {} do not hold the registers that it steps through",
               loop.var.name());
      }
      keep_up_to(takeover.lower);
      value += digit(thread, takeover.thread_lower, takeover.extent) * takeover.lower;
      covered = takeover.lower * takeover.extent;
      (is_parallel ? busy_ : reduced_).push_back({takeover.thread_lower, takeover.extent});
    }
    keep_up_to(loop.var.range().count());
    substitute(body, {loop.var, value});
    node = std::move(body.front());
    return true;
  }

  Node* root_;
  int64_t team_;
  Guard runners_;
  /// The digits of the thread's number that already select different work.
  std::vector<ThreadDigit> busy_;
  /// Whether it is a reduction into registers; and then the digits that select its terms.
  bool reduces_registers_ = false;
  std::vector<ThreadDigit> reduced_;
};

/// Adds the statements in `nodes` to `found`, in order. They point into `nodes`.
void collect_statements(Nodes& nodes, int64_t team, const Guard& around,
                        std::vector<Statement>& found) {
  for (Node& node : nodes) {
    if (is_statement(node)) {
      found.emplace_back(node, team, around);
    } else if (const auto* inner = node.as<Team>()) {
      collect_statements(node.body, inner->threads, Guard(around).require_all(inner->guard), found);
    } else {
      collect_statements(node.body, team, around, found);
    }
  }
}

class LayoutInference {
 public:
  LayoutInference(Context& context, Role& role)
      : context_(context), role_(role), thread_(role.thread) {
    collect_statements(role.body, role.threads, {}, statements_);
  }

  void assign() {
    for (Statement& statement : statements_) {
      adopt_fragments(statement.leaf());
      if (is_register(accesses_of(statement.leaf()).front())) statement.share_terms();
    }
    for_each_node(role_.body, [&](const Node& node) {
      check_opaque(node);
      const auto* all_reduce = node.as<AllReduce>();
      if (all_reduce != nullptr && all_reduce->replicas == 0)
        all_reduced_.insert(all_reduce->buffer);
    });
    do {
      for (Statement& statement : statements_) {
        while (follow_a_layout(statement)) {
        }
      }
    } while (infer_a_layout());

    for (Statement& statement : statements_) {
      // Every thread keeps its own replica of a register, but memory is written once.
      if (!is_register(accesses_of(statement.leaf()).front())) statement.elect(thread_);
    }
    check_replicas();
    for (const Statement& statement : statements_) number_registers(statement.leaf());
    for (const auto& [id, layout] : layouts_) {
      context_.symbols.allocate(id, context_.buffer(id), layout.registers());
    }
    for_each_node(role_.body, [&](Node& node) {
      unroll_if_it_picks_registers(node);
      count_replicas(node);
    });
    for (Statement& statement : statements_) statement.combine_terms(context_);
  }

 private:
  bool is_register(const Access& access) const {
    return context_.buffer(access.buffer).scope == Scope::kRegister;
  }

  std::vector<Access> register_accesses(const Node& leaf) const {
    std::vector<Access> accesses = accesses_of(leaf);
    std::erase_if(accesses, [&](const Access& access) { return !is_register(access); });
    return accesses;
  }

  /// Restates each fragment operand as the element that this thread has in the register `reg`.
  void adopt_fragments(Node& leaf) {
    auto* issue = leaf.as<Issue>();
    for (size_t i = 0; issue != nullptr && i < issue->operands.size(); ++i) {
      const auto* fragment = std::get_if<Fragment>(&issue->intrinsic->operands[i]);
      if (fragment == nullptr) continue;
      TileOperand& operand = issue->operands[i];
      const Substitution in_unit(fragment->thread, thread_ % fragment->thread.range().count());
      Substitution to_element;
      for (size_t axis = 0; axis < operand.coordinates.size(); ++axis) {
        to_element.set(operand.coordinates[axis], in_unit(fragment->element[axis]));
      }
      operand.access.indices = to_element(operand.access.indices);
      operand.coordinates = {fragment->reg};
      adopt(operand.access, fragment->reg);
      if (fragment->opaque) opaque_.insert(operand.access.buffer);
    }
  }

  /// The layout of a WMMA fragment is unspecified, so plain code may only fill it with a constant.
  void check_opaque(const Node& node) const {
    const auto* assign = node.as<Assign>();
    if (assign == nullptr || (assign->value.as<Scalar>() != nullptr && assign->guard.empty()))
      return;
    for (const Access& access : accesses_of(node)) {
      if (!opaque_.contains(access.buffer)) continue;
      refuse("{} is an opaque fragment, which only intrinsics can reach",
             context_.buffer(access.buffer).name);
    }
  }

  void adopt(const Access& access, const std::optional<Var>& reg = std::nullopt) {
    const Region& region = context_.allocation(access.buffer)->region;
    layouts_.try_emplace(access.buffer, region, access.indices, thread_, reg);
  }

  bool follow_a_layout(Statement& statement) const {
    return std::ranges::any_of(register_accesses(statement.leaf()), [&](const Access& access) {
      const auto layout = layouts_.find(access.buffer);
      return layout != layouts_.end() && statement.distribute(access, layout->second, thread_);
    });
  }

  /// Among the accesses of buffers that have no layout yet, takes the one that is spread over the
  /// most threads, and derives its buffer's layout from it. Returns false if there is none.
  bool infer_a_layout() {
    std::optional<Access> best;
    int64_t most = 0;
    for (const Statement& statement : statements_) {
      for (const Access& access : register_accesses(statement.leaf())) {
        if (layouts_.contains(access.buffer)) continue;
        int64_t threads = 1;
        for (const Index& index : access.indices) {
          for (const Term& term : index.terms()) {
            if (term.var() == thread_) threads *= term.digit_range().count();
          }
        }
        if (threads > most) best = access;
        most = std::max(most, threads);
      }
    }
    if (best) adopt(*best);
    return best.has_value();
  }

  /// A thread that has skipped the writing of a register must not read it.
  void check_replicas() const {
    for (const Statement& writer : statements_) {
      const Access written = accesses_of(writer.leaf()).front();
      if (!is_register(written) || writer.runners().empty() ||
          all_reduced_.contains(written.buffer)) {
        continue;
      }
      for (const Statement& reader : statements_) {
        if (std::ranges::count(accesses_of(reader.leaf()), written.buffer, &Access::buffer) == 0) {
          continue;
        }
        for (int64_t thread = 0; thread < role_.threads; ++thread) {
          if (holds_in_thread(reader.runners(), thread) &&
              !holds_in_thread(writer.runners(), thread)) {
            refuse_owner(written);
          }
        }
      }
    }
  }

  [[noreturn]] void refuse_owner(const Access& access) const {
    refuse("the accesses of {} disagree on the thread that holds each element",
           context_.buffer(access.buffer).name);
  }

  void number_registers(Node& leaf) const {
    rewrite_accesses(leaf, [&](const Access& access) {
      if (!is_register(access)) return access;
      const auto number = layouts_.at(access.buffer).register_of(access.indices, thread_);
      if (!number) refuse_owner(access);
      return Access{access.buffer, {*number}};
    });
    auto* issue = leaf.as<Issue>();
    if (issue == nullptr) return;
    for (size_t i = 0; i < issue->operands.size(); ++i) {
      TileOperand& operand = issue->operands[i];
      if (!is_register(operand.access)) continue;
      // Subtracts the digits of `reg` that select an element, which leaves the first register. Its
      // other digits count replicas.
      const auto& fragment = std::get<Fragment>(issue->intrinsic->operands[i]);
      Index& first = operand.access.indices[0];
      for (const Index& coordinate : fragment.element) {
        for (const Term& term : coordinate.terms()) {
          if (term.var() != fragment.reg) continue;
          first += digit(fragment.reg, term.lower, term.extent) * -term.lower;
        }
      }
      if (first.mentions(fragment.reg)) {
        refuse("{} needs its part of {} in consecutive registers",
               to_string(issue->intrinsic->name), context_.buffer(operand.access.buffer).name);
      }
    }
  }

  void count_replicas(Node& node) const {
    auto* all_reduce = node.as<AllReduce>();
    if (all_reduce == nullptr || all_reduce->replicas == 0) return;
    all_reduce->replicas = kWarpThreads;
    for (const RegisterLayout::Digit& part : layouts_.at(all_reduce->buffer).thread_digits()) {
      all_reduce->replicas = std::gcd(all_reduce->replicas, part.step);
    }
  }

  /// Registers have no addresses, so their numbers must be known when the kernel is compiled.
  void unroll_if_it_picks_registers(Node& node) const {
    auto* loop = node.as<For>();
    if (node.mode<Serial>() == nullptr || !loop->extent.as_constant()) return;
    const bool picks = any_node(node, [&](const Node& part) {
      return std::ranges::any_of(register_accesses(part), [&](const Access& access) {
        return access.indices[0].mentions(loop->var);
      });
    });
    if (picks) loop->mode = Unrolled{};
  }

  Context& context_;
  Role& role_;
  Var thread_;
  std::vector<Statement> statements_;
  std::map<BufferId, RegisterLayout> layouts_;
  /// The WMMA fragments; and the inputs of all-reduces, which each thread writes for itself.
  std::set<BufferId> opaque_;
  std::set<BufferId> all_reduced_;
};

}  // namespace

void infer_layouts(Context& context) {
  for (Role& role : context.roles) LayoutInference(context, role).assign();
}

}  // namespace tilewright::lowering
