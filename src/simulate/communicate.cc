#include "simulate/statements.h"

#include <array>
#include <optional>

#include "simulate/integers.h"

namespace tilewright::simulator {
namespace {

void require_full_warp(const Warp& warp, std::string_view what) {
  warp.require_converged(what);
  if (warp.lanes != ~Mask{0}) report(Fault::kProtocol, "{} needs all 32 lanes of a warp", what);
}

std::uint64_t changed(kir::Atomic::Kind kind, DType type, std::uint64_t held, std::uint64_t value) {
  switch (kind) {
    case kir::Atomic::Kind::kAdd:
      if (type != DType::kF32) return apply_bitwise(kir::BitOp::kAdd, type, held, value);
      return apply(Op::kAdd, type, std::array{Scalar{type, held}, Scalar{type, value}}).bits;
    case kir::Atomic::Kind::kMin:
      return to_integer(type, value) < to_integer(type, held) ? value : held;
    case kir::Atomic::Kind::kMax:
      return to_integer(type, value) > to_integer(type, held) ? value : held;
    case kir::Atomic::Kind::kReplaceZero:
      break;
  }
  return held == 0 ? value : held;
}

/// Leaves what the lane knows at an element, and has it learn what others have left there.
void swap_knowledge(Warp& warp, int lane, Clock& published) {
  const std::int32_t cluster = warp.cta->cluster->index;
  Clock own;
  warp.release(lane_bit(lane), own);
  published.join(own.leaving(cluster));
  warp.acquire(lane_bit(lane), published.entering(cluster));
}

void ensure_well_formed(const kir::Atomic& atomic) {
  const kir::MemoryInfo& memory = *atomic.at.memory;
  const bool adds = atomic.kind == kir::Atomic::Kind::kAdd;
  ensure(memory.scope != Scope::kRegister && !atomic.at.rank,
         "an atomic changes global memory, or its own CTA's shared memory");
  ensure(memory.type == DType::kI32 || memory.type == DType::kI64 ||
             (memory.type == DType::kF32 && adds),
         "an atomic changes an i32 or an i64, or adds to an f32");
  ensure(!atomic.synchronises ||
             (adds && memory.type == DType::kI32 && memory.scope == Scope::kGlobal),
         "an atomic that synchronises adds to a global i32");
}

}  // namespace

Instruction prepare(const kir::Shuffle& shuffle, Symbols& symbols) {
  const kir::Expr from =
      shuffle.from ? shuffle.from : kir::Expr(kir::Builtin::kLane) ^ shuffle.xor_lanes;
  return [value = prepare(assigned_as(shuffle.result->type, shuffle.value), symbols),
          partner = Control(from, symbols, "a shuffle's lane"),
          slot = symbols.declare(shuffle.result)](Warp& warp) {
    require_full_warp(warp, "a shuffle");
    const Integers partners = partner(warp, warp.active);
    Values values;
    value(warp, warp.active, values);
    for_each_lane(warp.active, [&](int lane) {
      if (partners[lane] < 0 || partners[lane] >= kWarpThreads) {
        report(Fault::kProtocol, "a shuffle reads lane {}, which no warp has", partners[lane]);
      }
      warp.variables[slot].set(lane, values.get(static_cast<int>(partners[lane])));
    });
  };
}

Instruction prepare(const kir::Vote& vote, Symbols& symbols) {
  return [condition = Control(vote.condition, symbols, "a vote"),
          slot = symbols.declare(vote.result)](Warp& warp) {
    require_full_warp(warp, "a vote");
    warp.variables[slot].bits.fill(condition.holds(warp, warp.active));
    warp.variables[slot].poison = 0;
  };
}

Instruction prepare(const kir::Atomic& atomic, Symbols& symbols) {
  ensure_well_formed(atomic);
  symbols.mark_written(atomic.at.memory);
  const DType type = atomic.at.memory->type;
  std::optional<size_t> slot;
  if (atomic.before) slot = symbols.declare(atomic.before);
  return [&atomic, type, slot, place = Place(atomic.at, symbols),
          value = prepare(assigned_as(type, atomic.value), symbols)](Warp& warp) {
    const Array& array = place.array();
    const Integers offsets = place.offsets(warp, warp.active);
    Values values;
    value(warp, warp.active, values);
    Storage& storage = warp.storage(array, warp.active);
    for_each_lane(warp.active, [&](int lane) {
      storage.note_atomic(array, offsets[lane], warp.accessor(lane));
      const Value held = storage.peek(array, offsets[lane]);
      if (held.poison || values.get(lane).poison) {
        report(Fault::kPoison, "thread {}'s atomic change of {} depends on unwritten memory",
               warp.thread(lane), array.element_name(offsets[lane]));
      }
      storage.poke(array, offsets[lane],
                   {changed(atomic.kind, type, held.bits, values.bits[lane])});
      if (slot) warp.variables[*slot].set(lane, held);
      if (atomic.synchronises) swap_knowledge(warp, lane, storage.published(array, offsets[lane]));
    });
  };
}

}  // namespace tilewright::simulator
