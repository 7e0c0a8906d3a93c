// One thread stores a register to the shared memory of a CTA in its cluster, and credits an
// mbarrier there. Unlike an ordinary remote store, it needs no fence.

#include <bit>

#include "intrinsics/intrinsics.h"
#include "intrinsics/semantics.h"

namespace tilewright {
namespace {

/// Its mask of ranks is `1 << rank`.
kir::Expr only_rank(const kir::Expr& mask) {
  if (const auto bits = mask.as_int()) return std::countr_zero(static_cast<std::uint64_t>(*bits));
  const auto* shift = mask.as<kir::Arithmetic>();
  ensure(
      shift != nullptr && shift->op == kir::IntOp::kShiftLeft && shift->operands[0].as_int() == 1,
      "st_async stores to one CTA");
  return shift->operands[1];
}

Emission emit_st_async(const kir::Call& call) {
  const kir::Address& from = std::get<kir::RegisterTile>(call.operands[1]).first;
  return {.function = "st_async",
          .definition = R"(template <typename Word>
__device__ __forceinline__ void st_async(unsigned to, Word value, unsigned barrier, int rank) {
  unsigned bits;
  memcpy(&bits, &value, sizeof(bits));
  asm volatile("{\n"
               ".reg .b32 to, barrier;\n"
               "mapa.shared::cluster.u32 to, %0, %3;\n"
               "mapa.shared::cluster.u32 barrier, %2, %3;\n"
               "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [to], %1, [barrier];\n"
               "}" :: "r"(to), "r"(bits), "r"(barrier), "r"(rank) : "memory");
}
)",
          .arguments = {std::get<kir::MemoryTile>(call.operands[0]).first, kir::load(from),
                        *call.barrier, only_rank(call.multicast)}};
}

}  // namespace

Intrinsic make_st_async(const IntrinsicName& name) {
  if (name.types.size() != 1 || !name.sizes.empty() || byte_size(name.types[0]) != 4) {
    refuse("there is no {}: st_async takes a type of 4 bytes", to_string(name));
  }
  const Var reg = Var::below("reg", 1);
  return {
      .name = name,
      .meaning = copy_meaning(name.types[0], {1}),
      .operands = {Addressed{.scope = Scope::kShared, .alignment = 4},
                   Fragment{Var::below("thread", 1), reg, {reg}}},
      .completion = Completion::kMbarrier,
      .archs = since_arch(90),
      .check = check_nothing,
      .emit = emit_st_async,
  };
}

}  // namespace tilewright
