#include "simulate/expressions.h"

#include <bit>
#include <optional>
#include <utility>

#include "ir/arithmetic.h"
#include "simulate/integers.h"
#include "support/overloaded.h"

namespace tilewright::simulator {
namespace {

using kir::IntOp;

Mask nonzero(const Values& values, Mask lanes) {
  Mask set = 0;
  for_each_lane(lanes, [&](int lane) { set |= values.bits[lane] != 0 ? lane_bit(lane) : 0; });
  return set;
}

/// Evaluates in each lane only the operand that it chooses. A poisoned choice poisons the result.
Evaluator prepare_choice(Evaluator condition, Evaluator yes, Evaluator no) {
  return [condition = std::move(condition), yes = std::move(yes), no = std::move(no)](
             Warp& warp, Mask lanes, Values& out) {
    Values part;
    condition(warp, lanes, part);
    const Mask poison = part.poison & lanes;
    const Mask chosen = nonzero(part, lanes);
    if (chosen != 0) yes(warp, chosen, out);
    if (const Mask others = lanes & ~chosen; others != 0) {
      no(warp, others, part);
      out.set(others, part);
    }
    out.poison |= poison;
  };
}

Evaluator prepare_arithmetic(const kir::Arithmetic& node, DType result, const Symbols& symbols) {
  Evaluator first = prepare(node.operands.front(), symbols);
  Evaluator second = prepare(node.op == IntOp::kResize ? 0 : node.operands.back(), symbols);
  if (node.op == IntOp::kAnd) {
    return prepare_choice(std::move(first), std::move(second),
                          prepare(kir::boolean(false), symbols));
  }
  return [first = std::move(first), second = std::move(second), op = node.op, result,
          type = node.operands.front().type()](Warp& warp, Mask lanes, Values& out) {
    Values other;
    first(warp, lanes, out);
    second(warp, lanes, other);
    out.poison |= other.poison;
    apply_exactly({op, type, result}, lanes & ~out.poison, warp.thread(0), out, other);
  };
}

Evaluator prepare_bitwise(const kir::Bitwise& node, const Symbols& symbols) {
  return [first = prepare(node.operands.front(), symbols),
          second = prepare(node.operands.size() > 1 ? node.operands.back() : 0, symbols),
          op = node.op, type = node.operands.front().type()](Warp& warp, Mask lanes, Values& out) {
    Values other;
    first(warp, lanes, out);
    second(warp, lanes, other);
    out.poison |= other.poison;
    for_each_lane(lanes & ~out.poison, [&](int lane) {
      out.bits[lane] = apply_bitwise(op, type, out.bits[lane], other.bits[lane]);
    });
  };
}

Evaluator prepare_compute(const kir::Compute& node, DType result, const Symbols& symbols) {
  std::vector<Evaluator> operands;
  operands.reserve(node.operands.size());
  for (const kir::Expr& operand : node.operands) operands.push_back(prepare(operand, symbols));
  if (node.op == Op::kSelect) return prepare_choice(operands[0], operands[1], operands[2]);
  return [operands = std::move(operands), op = node.op, result, type = node.operands.back().type()](
             Warp& warp, Mask lanes, Values& out) {
    Values other{.poison = 0};
    operands[0](warp, lanes, out);
    if (operands.size() > 1) operands[1](warp, lanes, other);
    out.poison |= other.poison;
    arithmetic::with_operation(op, type, result, [&](auto operation) {
      for_each_lane(lanes, [&](int lane) {
        out.bits[lane] = operation(out.bits[lane], other.bits[lane], 0);
      });
    });
  };
}

Evaluator prepare_builtin(kir::Builtin builtin) {
  return [builtin](Warp& warp, Mask lanes, Values& out) {
    if (builtin == kir::Builtin::kWarp && lanes != warp.lanes) {
      report(Fault::kProtocol, "only some lanes ask for their warp's index");
    }
    if (builtin == kir::Builtin::kUnelected && lanes != warp.lanes) {
      report(Fault::kProtocol, "only some lanes elect a leader");
    }
    // Any lane may win, so code that counts on the first one shows.
    const int elected = static_cast<int>(std::bit_width(warp.lanes)) - 1;
    for_each_lane(lanes, [&](int lane) {
      const std::array<int64_t, 5> values{lane, warp.index, warp.cta->index(), warp.launch().ctas,
                                          lane == elected ? 0 : 1};
      out.bits[lane] = values.at(static_cast<size_t>(builtin));
    });
    out.poison = 0;
  };
}

Evaluator prepare_load(const kir::Address& address, const Symbols& symbols) {
  return [place = Place(address, symbols)](Warp& warp, Mask lanes, Values& out) {
    place.load(warp, lanes, place.offsets(warp, lanes), out);
  };
}

}  // namespace

Evaluator prepare(const kir::Expr& expr, const Symbols& symbols) {
  return match(
      expr.node().kind,
      [](const Scalar& value) -> Evaluator {
        return [bits = value.bits](Warp&, Mask, Values& out) {
          out.bits.fill(bits);
          out.poison = 0;
        };
      },
      [&](const kir::Variable& variable) -> Evaluator {
        return [slot = symbols.slot(variable)](Warp& warp, Mask, Values& out) {
          out = warp.variables[slot];
        };
      },
      [](kir::Builtin builtin) { return prepare_builtin(builtin); },
      [&](const kir::Address& address) { return prepare_load(address, symbols); },
      [&](const kir::Arithmetic& node) { return prepare_arithmetic(node, expr.type(), symbols); },
      [&](const kir::Bitwise& node) { return prepare_bitwise(node, symbols); },
      [&](const kir::Compute& node) { return prepare_compute(node, expr.type(), symbols); });
}

kir::Expr assigned_as(DType type, const kir::Expr& value) {
  const auto is_index = [](DType each) { return each == DType::kI32 || each == DType::kI64; };
  if (is_index(type) && is_index(value.type())) return kir::resize(type, value);
  ensure(type == value.type(), "a value has the type of the place that it is assigned to");
  return value;
}

// ---- Control ----

Control::Control(const kir::Expr& expr, const Symbols& symbols, std::string role)
    : value_(prepare(expr, symbols)), type_(expr.type()), role_(std::move(role)) {}

Integers Control::operator()(Warp& warp, Mask lanes) const {
  Values values;
  value_(warp, lanes, values);
  if (const Mask poison = values.poison & lanes; poison != 0) {
    report(Fault::kPoison, "in thread {}, {} depends on unwritten memory",
           warp.thread(first_lane(poison)), role_);
  }
  Integers integers{};
  for_each_lane(lanes, [&](int lane) { integers[lane] = to_integer(type_, values.bits[lane]); });
  return integers;
}

Mask Control::holds(Warp& warp, Mask lanes) const {
  const Integers values = (*this)(warp, lanes);
  Mask held = 0;
  for_each_lane(lanes, [&](int lane) { held |= values[lane] != 0 ? lane_bit(lane) : 0; });
  return held;
}

int64_t Control::uniform(std::span<Warp* const> warps, Mask lanes) const {
  std::optional<int64_t> agreed;
  for (Warp* warp : warps) {
    const Integers values = (*this)(*warp, lanes);
    for_each_lane(lanes, [&](int lane) {
      if (agreed && agreed != values[lane]) {
        report(Fault::kProtocol, "{} is {} in thread {}, but {} in the threads before it", role_,
               values[lane], warp->thread(lane), *agreed);
      }
      agreed = values[lane];
    });
  }
  return agreed.value_or(0);
}

// ---- Places ----

void report_out_of_bounds(const Array& array, int64_t offset, int64_t thread) {
  report(Fault::kOutOfBounds, "thread {} accesses {} out of bounds: it has {} elements", thread,
         array.element_name(offset < 0 ? offset : std::max(offset, array.elements)),
         array.elements);
}

Place::Place(const kir::Address& address, const Symbols& symbols)
    : array_(symbols.array(address.memory)),
      offset_(address.offset, symbols, "an address in " + address.memory->name) {
  if (!address.rank) return;
  ensure(address.memory->scope == Scope::kShared, "only a shared array is in another CTA too");
  rank_.emplace(address.rank, symbols, "a rank");
}

Integers Place::offsets(Warp& warp, Mask lanes, int64_t count) const {
  const Integers offsets = offset_(warp, lanes);
  for_each_lane(lanes, [&](int lane) {
    if (!array_.holds(offsets[lane], count)) {
      report_out_of_bounds(array_, offsets[lane], warp.thread(lane));
    }
    if (count > 1 && !array_.is_aligned(offsets[lane], count * array_.width)) {
      report(Fault::kMisaligned, "thread {} moves {} bytes at {}, which may not be so aligned",
             warp.thread(lane), count * array_.width, array_.element_name(offsets[lane]));
    }
  });
  return offsets;
}

void Place::load(Warp& warp, Mask lanes, const Integers& offsets, Values& out) const {
  const auto fill = [&](auto value_in) {
    Mask poison = 0;
    for_each_lane(lanes, [&](int lane) {
      const Value value = value_in(lane);
      out.bits[lane] = value.bits;
      poison |= value.poison ? lane_bit(lane) : 0;
    });
    out.poison = poison;
  };
  if (array_.memory->scope == Scope::kRegister) {
    const Registers& registers = warp.registers[array_.slot];
    return fill([&](int lane) { return registers.read(array_, offsets[lane]).get(lane); });
  }
  if (rank_) {
    const Integers ranks = (*rank_)(warp, lanes);
    return fill([&](int lane) {
      Cta& owner = warp.cta->cluster->cta_of_rank(ranks[lane]);
      const Accessor reader = warp.accessor(lane);
      owner.obligations.advance(reader.event.agent(), reader.event.time);
      return owner.shared.read(array_, offsets[lane], reader);
    });
  }
  Storage& storage = warp.storage(array_, lanes);
  if (!storage.is_watched())
    return fill([&](int lane) { return storage.peek(array_, offsets[lane]); });
  fill([&](int lane) { return storage.read(array_, offsets[lane], warp.accessor(lane)); });
}

void Place::store(Warp& warp, Mask lanes, const Integers& offsets, const Values& values) const {
  ensure(!rank_, "no thread stores to another CTA's memory");
  if (array_.memory->scope == Scope::kRegister) {
    Registers& registers = warp.registers[array_.slot];
    for_each_lane(lanes, [&](int lane) {
      registers.write(array_, offsets[lane]).set(lane, values.get(lane));
    });
    return;
  }
  Storage& storage = warp.storage(array_, lanes);
  for_each_lane(lanes, [&](int lane) {
    storage.write(array_, offsets[lane], values.get(lane), warp.accessor(lane));
  });
}

}  // namespace tilewright::simulator
