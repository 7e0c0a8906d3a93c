// A register belongs to one thread. An intrinsic's fragment dictates which; else an access
// that follows bound loops does. A block that touches such a buffer is then spread over the
// owners, and so passes the layout on to the other register buffers that it touches.

#include <algorithm>
#include <map>
#include <set>

#include "lower/passes.h"
#include "lower/statement.h"

namespace tilewright::lowering {
namespace {

class Owners {
 public:
  Owners(Draft& draft, Role& role)
      : draft_(draft), role_(role), thread_(role.thread), statements_(statements_of(role)) {}

  void assign() {
    for (const Statement& statement : statements_) adopt_fragments(statement.leaf());
    for_each_node(role_.body, [&](const Node& node) {
      check_opaque(node);
      if (const auto* exchange = node.as<Exchange>()) exchanged_.insert(exchange->buffer);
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
      draft_.symbols.allocate(id, draft_.buffer(id), layout.registers());
    }
    for_each_node(role_.body, [&](Node& node) { unroll_if_it_picks_registers(node); });
  }

 private:
  bool is_register(const Access& access) const {
    return draft_.buffer(access.buffer).scope == Scope::kRegister;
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

  /// A uniform fill is right under any layout; nothing else is.
  void check_opaque(const Node& node) const {
    const auto* assign = node.as<Assign>();
    if (assign == nullptr || (assign->value.as<Scalar>() != nullptr && assign->guard.empty()))
      return;
    for (const Access& access : accesses_of(node)) {
      if (!opaque_.contains(access.buffer)) continue;
      refuse("{} is an opaque fragment, which only intrinsics can reach",
             draft_.buffer(access.buffer).name);
    }
  }

  void adopt(const Access& access, const std::optional<Var>& reg = std::nullopt) {
    const Region& region = draft_.allocation(access.buffer)->region;
    layouts_.try_emplace(access.buffer, region, access.indices, thread_, reg);
  }

  bool follow_a_layout(Statement& statement) const {
    return std::ranges::any_of(register_accesses(statement.leaf()), [&](const Access& access) {
      const auto layout = layouts_.find(access.buffer);
      return layout != layouts_.end() && statement.distribute(access, layout->second, thread_);
    });
  }

  /// Of the accesses whose buffers have no layout yet, trusts the one that most threads share.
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
          exchanged_.contains(written.buffer)) {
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
           draft_.buffer(access.buffer).name);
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
      // The digits of the register's number that tell elements apart; any others count replicas.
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
               to_string(issue->intrinsic->name), draft_.buffer(operand.access.buffer).name);
      }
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

  Draft& draft_;
  Role& role_;
  Var thread_;
  std::vector<Statement> statements_;
  std::map<BufferId, RegisterLayout> layouts_;
  /// The buffers whose true layout only the intrinsics know, and those whose replicas may differ.
  std::set<BufferId> opaque_;
  std::set<BufferId> exchanged_;
};

}  // namespace

void assign_owners(Draft& draft) {
  for (Role& role : draft.roles) Owners(draft, role).assign();
}

}  // namespace tilewright::lowering
