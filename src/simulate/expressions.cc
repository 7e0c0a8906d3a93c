#include "simulate/expressions.h"

#include <optional>
#include <utility>

#include "ir/arithmetic.h"
#include "simulate/report.h"
#include "support/overloaded.h"

namespace tilewright::simulator {
namespace {

using kir::IntOp;

int64_t to_integer(DType type, std::uint64_t bits) {
  return type == DType::kI32 ? static_cast<std::int32_t>(bits) : static_cast<int64_t>(bits);
}

/// `a op b`, unless it has no value in 64 bits or C leaves it undefined.
std::optional<int64_t> exact(IntOp op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case IntOp::kAdd:
      return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case IntOp::kSub:
      return __builtin_sub_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case IntOp::kMul:
      return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case IntOp::kDiv:
    case IntOp::kMod:
      if (a < 0 || b <= 0) return std::nullopt;
      break;
    case IntOp::kShiftLeft:
      if (a < 0 || b < 0 || b > 62) return std::nullopt;
      return exact(IntOp::kMul, a, int64_t{1} << b);
    case IntOp::kResize:
      return a;
    default:
      break;
  }
  return kir::apply(op, a, b);
}

[[noreturn]] void report_overflow(IntOp op, DType type, int64_t a, int64_t b, int64_t thread) {
  if (op == IntOp::kDiv || op == IntOp::kMod) {
    report(Fault::kOverflow, "thread {} divides {} by {}", thread, a, b);
  }
  if (op == IntOp::kResize) report(Fault::kOverflow, "thread {} narrows {} to i32", thread, a);
  report(Fault::kOverflow, "thread {} overflows {} in arithmetic on {} and {}", thread,
         to_string(type), a, b);
}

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
    const bool narrow = result != DType::kI64;
    for_each_lane(lanes & ~out.poison, [&](int lane) {
      const int64_t a = to_integer(type, out.bits[lane]);
      const int64_t b = to_integer(type, other.bits[lane]);
      const std::optional<int64_t> value = exact(op, a, b);
      if (!value || (narrow && !std::in_range<std::int32_t>(*value))) {
        report_overflow(op, result, a, b, warp.thread(lane));
      }
      out.bits[lane] = narrow ? static_cast<std::uint32_t>(*value) : *value;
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
    for_each_lane(lanes, [&](int lane) {
      const std::array<int64_t, 4> values{lane, warp.index, warp.cta->index(), warp.launch().ctas};
      out.bits[lane] = values.at(static_cast<size_t>(builtin));
    });
    out.poison = 0;
  };
}

Evaluator prepare_load(const kir::Address& address, const Symbols& symbols) {
  return [place = Place(address, symbols)](Warp& warp, Mask lanes, Values& out) {
    const Integers offsets = place.offsets(warp, lanes);
    for_each_lane(lanes, [&](int lane) { out.set(lane, place.load(warp, lane, offsets[lane])); });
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
      [&](const kir::Compute& node) { return prepare_compute(node, expr.type(), symbols); });
}

// ---- Symbols ----

Symbols::Symbols(const Launch& launch) : launch_(launch) {
  constexpr int64_t kSharedAlignment = 1024;
  for (const kir::Size& size : launch.plan.sizes) declare(size.variable);
  for (const Array& global : launch.arrays) arrays_.emplace(global.memory, global);
  for (const auto& [memory, byte_offset] : launch.kernel.shared) {
    const Array array{memory, memory->elements, byte_size(memory->type),
                      0,      byte_offset,      kSharedAlignment};
    if (byte_offset < 0 ||
        byte_offset + (array.elements * array.width) > launch.kernel.shared_bytes) {
      report(Fault::kOutOfBounds, "{} does not fit in the kernel's {} bytes of shared memory",
             memory->name, launch.kernel.shared_bytes);
    }
    if (!array.is_aligned(0, array.width)) {
      report(Fault::kMisaligned, "{} starts at byte {}", memory->name, byte_offset);
    }
    arrays_.emplace(memory, array);
  }
}

size_t Symbols::declare(const kir::Variable& variable) {
  return variables_.emplace(variable, variables_.size()).first->second;
}

size_t Symbols::slot(const kir::Variable& variable) const {
  const auto found = variables_.find(variable);
  if (found == variables_.end()) fail<Bug>("the variable {} is not declared", variable->name);
  return found->second;
}

const Array& Symbols::declare(const kir::Memory& registers) {
  constexpr int64_t kWidestMove = 16;
  const Array array{registers, registers->elements, byte_size(registers->type), register_arrays_,
                    0,         kWidestMove};
  const auto [entry, added] = arrays_.emplace(registers, array);
  if (added) ++register_arrays_;
  return entry->second;
}

const Array& Symbols::array(const kir::Memory& memory) const {
  const auto found = arrays_.find(memory);
  if (found == arrays_.end()) fail<Bug>("the memory {} is not declared", memory->name);
  return found->second;
}

void Symbols::mark_written(const kir::Memory& memory) {
  if (memory->scope != Scope::kGlobal) return;
  if (launch_.plan.globals[array(memory).slot].role == BufferRole::kInput) {
    report(Fault::kProtocol, "the input {} is written", memory->name);
  }
  written_.insert(memory);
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

void require_in_bounds(const Array& array, int64_t offset, int64_t count, int64_t thread) {
  if (offset >= 0 && offset <= array.elements - count) return;
  report(Fault::kOutOfBounds, "thread {} accesses {} out of bounds: it has {} elements", thread,
         array.element_name(offset < 0 ? offset : std::max(offset, array.elements)),
         array.elements);
}

Place::Place(const kir::Address& address, const Symbols& symbols)
    : array_(symbols.array(address.memory)),
      offset_(address.offset, symbols, "an address in " + address.memory->name) {}

Integers Place::offsets(Warp& warp, Mask lanes, int64_t count) const {
  const Integers offsets = offset_(warp, lanes);
  for_each_lane(lanes, [&](int lane) {
    require_in_bounds(array_, offsets[lane], count, warp.thread(lane));
    if (count > 1 && !array_.is_aligned(offsets[lane], count * array_.width)) {
      report(Fault::kMisaligned, "thread {} moves {} bytes at {}, which may not be so aligned",
             warp.thread(lane), count * array_.width, array_.element_name(offsets[lane]));
    }
  });
  return offsets;
}

Value Place::load(Warp& warp, int lane, int64_t offset) const {
  if (array_.memory->scope == Scope::kRegister) {
    return warp.registers[array_.slot].read(array_, offset).get(lane);
  }
  return warp.storage(array_, lane).read(array_, offset, warp.accessor(lane));
}

void Place::store(Warp& warp, int lane, int64_t offset, Value value) const {
  if (array_.memory->scope == Scope::kRegister) {
    warp.registers[array_.slot].write(array_, offset).set(lane, value);
  } else {
    warp.storage(array_, lane).write(array_, offset, value, warp.accessor(lane));
  }
}

}  // namespace tilewright::simulator
