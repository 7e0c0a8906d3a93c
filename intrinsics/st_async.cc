// One thread stores a register to the shared memory of CTAs in its cluster, and credits an mbarrier
// in each. Unlike an ordinary remote store, it needs no fence.

#include "intrinsics/intrinsics.h"
#include "intrinsics/semantics.h"

namespace tilewright {
namespace {

Emission emit_st_async(const kir::Call& call) {
  ensure(static_cast<bool>(call.multicast), "st_async is told the ranks that it stores to");
  const kir::Address& from = std::get<kir::RegisterTile>(call.operands[1]).first;
  return {.function = "st_async",
          .definition = R"(template <typename Word>
__device__ __forceinline__ void st_async(unsigned to, Word value, unsigned barrier, int ranks) {
  unsigned bits;
  memcpy(&bits, &value, sizeof(bits));
#pragma unroll
  for (int rank = 0; rank < 8; ++rank) {
    if ((ranks >> rank & 1) == 0) continue;
    asm volatile("{\n"
                 ".reg .b32 to, barrier;\n"
                 "mapa.shared::cluster.u32 to, %0, %3;\n"
                 "mapa.shared::cluster.u32 barrier, %2, %3;\n"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32"
                 " [to], %1, [barrier];\n"
                 "}" :: "r"(to), "r"(bits), "r"(barrier), "r"(rank) : "memory");
  }
}
)",
          .arguments = {std::get<kir::MemoryTile>(call.operands[0]).first, kir::load(from),
                        *call.barrier, call.multicast}};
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
