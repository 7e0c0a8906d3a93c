// The built-in groups of warp-level and thread-level instructions, and the tiling of each family.

#include <algorithm>
#include <iterator>

#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "rules/gpu/rules.h"
#include "rules/gpu/warp/warp_tiling.h"

namespace tilewright {
namespace {

/// Each `trans_a` and `trans_b`. In the first, both operands are contiguous along K.
constexpr std::array<std::pair<bool, bool>, 4> kLayouts{
    {{false, true}, {false, false}, {true, true}, {true, false}}};

/// Whose instruction has so many bytes of K. The longest has 32, or 16 on sm_75.
std::vector<IntrinsicGroup> mma_groups(const Target& target, int64_t depth_bytes = 32) {
  constexpr int64_t kWidth = 16;
  std::vector<IntrinsicGroup> groups;
  for (const MmaTypes& types : kTensorCoreTypes) {
    if (target.arch < 80 && types.a != f16 && types.sum() != i32) continue;
    if (depth_bytes < 32 && types.are_8_bit_floats()) continue;
    const int64_t k = (target.arch < 80 ? 16 : depth_bytes) / types.bytes();
    // ldmatrix transposes 16-bit elements only.
    for (const auto& [trans_a, trans_b] : std::span(kLayouts).first(types.bytes() == 2 ? 4 : 1)) {
      groups.push_back({.name = "mma",
                        .load_a = IntrinsicName{"ldmatrix_a", {types.a}, {k}},
                        .load_b = IntrinsicName{"ldmatrix_b", {types.b}, {kWidth, k}},
                        .compute = IntrinsicName{"mma", {types.a, types.b}, {kWidth, k}},
                        .trans_a = trans_a,
                        .trans_b = trans_b});
    }
  }
  return groups;
}

/// A few channels fill only the short instruction.
std::vector<IntrinsicGroup> halo_groups(const Target& target) {
  std::vector<IntrinsicGroup> groups = mma_groups(target);
  std::ranges::move(mma_groups(target, 16), std::back_inserter(groups));
  std::erase_if(groups,
                [](const IntrinsicGroup& group) { return group.trans_a || !group.trans_b; });
  return groups;
}

std::vector<IntrinsicGroup> wmma_groups(
    std::initializer_list<std::pair<DType, DType>> inputs_and_sums) {
  std::vector<IntrinsicGroup> groups;
  for (const auto& types : inputs_and_sums) {
    for (const auto& [trans_a, trans_b] : kLayouts) {
      groups.push_back(wmma_group(Scope::kShared, types.first, types.second, trans_b, trans_a));
    }
  }
  return groups;
}

std::vector<IntrinsicGroup> dp4a_groups() {
  std::vector<IntrinsicGroup> groups;
  for (const auto& [a, b] : kTensorCoreTypes) {
    if (is_float(a)) continue;
    groups.push_back({.name = "dp4a", .compute = IntrinsicName{"dp4a", {a, b}}, .trans_b = true});
  }
  return groups;
}

std::vector<MmaTraits> variants_on(const Target& target, const std::vector<IntrinsicGroup>& groups,
                                   const TileStructure& structure) {
  std::vector<MmaTraits> variants;
  for (const IntrinsicGroup& group : groups) {
    if (!find_intrinsic(*group.compute)->runs_on(target)) continue;
    variants.push_back(traits_of(group, structure));
  }
  return variants;
}

}  // namespace

IntrinsicGroup wmma_group(Scope store_scope, DType in_dtype, DType out_dtype, bool trans_b,
                          bool trans_a) {
  if (store_scope != Scope::kShared && store_scope != Scope::kGlobal) {
    fail<InputError>("WMMA stores to shared or global memory, not to {}", to_string(store_scope));
  }
  // The intrinsics call a factor transposed if its K is not contiguous.
  const int64_t a_flag = trans_a ? 1 : 0;
  const int64_t b_flag = trans_b ? 0 : 1;
  return {
      .name = fmt::format("wmma_{}_{}_{}{}_{}", to_string(in_dtype), to_string(out_dtype),
                          trans_a ? 't' : 'n', trans_b ? 't' : 'n', to_string(store_scope)),
      .init = IntrinsicName{"wmma_fill", {out_dtype}},
      .load_a = IntrinsicName{"wmma_load_a", {in_dtype}, {a_flag}},
      .load_b = IntrinsicName{"wmma_load_b", {in_dtype}, {b_flag}},
      .compute = IntrinsicName{"wmma_mma", {in_dtype, out_dtype}, {a_flag, b_flag}},
      .store = IntrinsicName{"wmma_store", {out_dtype}, {store_scope == Scope::kGlobal ? 1 : 0}},
      .trans_a = trans_a,
      .trans_b = trans_b,
  };
}

std::vector<Tiling> warp_tilings(const Target& target) {
  const TileStructure staged({});
  // With an instruction for each thread, its run of results along N is a vector, and is stored so.
  const TileStructure direct({.writes = {}});
  std::vector<Tiling> tilings;
  const auto add = [&](std::string family, std::string name, const TileStructure& structure,
                       const std::vector<IntrinsicGroup>& groups) {
    tilings.push_back(warp::multi_level_tiling(std::move(family), std::move(name),
                                               variants_on(target, groups, structure), structure));
  };
  add("mma", "mma", staged, mma_groups(target));
  tilings.push_back(warp::halo_tiling(variants_on(target, halo_groups(target), staged), staged));
  add("wmma", "wmma", staged, wmma_groups({{f16, f32}, {bf16, f32}, {i8, i32}, {u8, i32}}));
  add("wmma", "wmma_f16_sums", staged, wmma_groups({{f16, f16}}));
  add("dp4a", "dp4a", direct, dp4a_groups());
  tilings.push_back(warp::multi_level_tiling("none", "plain", {plain_traits(direct)}, direct));
  return tilings;
}

std::vector<Tiling> warp_chain_tilings(const Target& target) {
  return {warp::chain_tiling(variants_on(target, mma_groups(target), warp::chain_structure()))};
}

}  // namespace tilewright
