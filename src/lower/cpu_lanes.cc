#include "lower/cpu_lanes.h"

#include <algorithm>

#include "lower/cpu_guards.h"

namespace tilewright::lowering {
namespace {

bool is_contiguous(const Access& access, const Var& lane) {
  const auto moves = [&](const Index& index) { return index.mentions(lane); };
  return slope_in(access.indices.back(), lane) == 1 &&
         std::none_of(access.indices.begin(), access.indices.end() - 1, moves);
}

bool tests_lane(const Guard& guard, const Var& lane) {
  return guard.mentions([&](const Var& var) { return var == lane; });
}

bool picks_a_run(const Guard& guard, const Var& lane) {
  return std::ranges::all_of(guard.conditions(), [&](const Index& condition) {
    return slope_in(condition, lane).has_value();
  });
}

/// Whether the value, or any part of it, passes the test.
bool any_part(const Expr& value, const std::function<bool(const Expr&)>& test) {
  if (test(value)) return true;
  if (const auto* where = value.as<Where>()) {
    return any_part(where->inside, test) || any_part(where->outside, test);
  }
  const auto* apply = value.as<Apply>();
  return apply != nullptr && std::ranges::any_of(apply->operands, [&](const Expr& operand) {
           return any_part(operand, test);
         });
}

bool is_too_wide(const Expr& value) { return value.type() == DType::kI64; }

/// A load that is not contiguous, or an index.
bool is_gathered(const Expr& value, const Var& lane) {
  if (const auto* load = value.as<Access>()) {
    return mentions(value, lane) && !is_contiguous(*load, lane);
  }
  return value.as<Index>() != nullptr && mentions(value, lane);
}

bool is_chosen_by_lane(const Expr& value, const Var& lane) {
  return value.as<Where>() != nullptr && tests_lane(value.as<Where>()->guard, lane);
}

Expr without_padding(const Expr& value) {
  return value.as<Where>() != nullptr ? without_padding(value.as<Where>()->inside) : value;
}

class LaneStager {
 public:
  LaneStager(Context& context, const For& loop) : context_(context), loop_(loop) {}

  Nodes stage(const Assign& assign) && {
    const auto& [guard, target, value, combine] = assign;
    if (!gains_from_vectors(assign)) {
      const bool is_bare = value.size() == 1 && !tests_lane(guard, loop_.var);
      add(is_bare ? LoopMode(Unrolled{}) : Serial{}, assign);
    } else if (is_contiguous(target, loop_.var)) {
      add(Vectorized{}, {guard, target, staged_parts(value, guard)});
    } else {
      add(Serial{}, {guard, target, staged(value, guard)});
    }
    return std::move(nodes_);
  }

 private:
  bool gains_from_vectors(const Assign& assign) const {
    const Expr core = without_padding(assign.value);
    if (!picks_a_run(assign.guard, loop_.var) || any_part(assign.value, is_too_wide) ||
        is_gathered(core, loop_.var)) {
      return false;
    }
    if (is_contiguous(assign.target, loop_.var)) return true;
    const auto reads_target = [&](const Expr& part) {
      return part.as<Access>() != nullptr && part.as<Access>()->buffer == assign.target.buffer;
    };
    // Registers that are read one element at a time would have to lie in memory all along.
    const bool reads_registers =
        core.as<Access>() != nullptr &&
        context_.buffer(core.as<Access>()->buffer).scope == Scope::kRegister;
    return (core.as<Apply>() != nullptr || reads_registers) && mentions(core, loop_.var) &&
           !any_part(assign.value, reads_target);
  }

  /// `active` says where the value is evaluated.
  Expr staged_parts(const Expr& value, const Guard& active) {
    const auto* index = value.as<Index>();
    if (const int64_t slope = index != nullptr ? slope_in(*index, loop_.var).value_or(0) : 0) {
      // The C compiler makes a constant vector of the steps.
      const Index steps = loop_.var * slope;
      return Expr::apply(Op::kAdd, {Expr::index(*index - steps), staged(Expr::index(steps), {})});
    }
    if (is_gathered(value, loop_.var) || is_chosen_by_lane(value, loop_.var)) {
      return staged(value, active);
    }
    if (const auto* where = value.as<Where>()) {
      const Expr inside = staged_parts(where->inside, Guard(active).require_all(where->guard));
      return Expr::where(where->guard, inside, staged_parts(where->outside, active));
    }
    const auto* apply = value.as<Apply>();
    if (apply == nullptr) return value;
    std::vector<Expr> operands = apply->operands;
    for (Expr& operand : operands) operand = staged_parts(operand, active);
    return with_operands(value, std::move(operands));
  }

  /// Computes the value into new registers, and returns a load of those.
  Expr staged(const Expr& value, const Guard& active) {
    const Access registers = context_.add_registers("staged", value.type(), loop_, nodes_);
    if (is_chosen_by_lane(value, loop_.var)) {
      const Where& where = *value.as<Where>();
      add(Vectorized{}, {active, registers, where.outside});
      add(Vectorized{}, {Guard(active).require_all(where.guard), registers, where.inside});
    } else {
      add(Vectorized{}, {active, registers, value});
    }
    return Expr::load(value.type(), registers);
  }

  void add(LoopMode mode, Assign assign) {
    nodes_.push_back({For{loop_.var, loop_.extent, std::move(mode)}, {{std::move(assign)}}});
  }

  Context& context_;
  const For& loop_;
  Nodes nodes_;
};

}  // namespace

bool is_one_vector_statement(const Assign& assign, const Var& lane) {
  const auto is_misfit = [&](const Expr& part) {
    return is_too_wide(part) || is_gathered(part, lane) || is_chosen_by_lane(part, lane);
  };
  return is_contiguous(assign.target, lane) && picks_a_run(assign.guard, lane) &&
         !any_part(assign.value, is_misfit);
}

Nodes stage_lanes(Context& context, const For& loop, const Assign& assign) {
  return LaneStager(context, loop).stage(assign);
}

}  // namespace tilewright::lowering
