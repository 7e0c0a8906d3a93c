#include "rules/gpu/warp/mma_traits.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "intrinsics/intrinsics.h"
#include "rules/contraction/group_sums.h"

namespace tilewright {
namespace {

/// With 8 x 4 lanes, each half of a warp reads its vectors of A, and of B, from different banks.
constexpr MN<int64_t> kLanes{8, 4};

class GroupChecker {
 public:
  explicit GroupChecker(const IntrinsicGroup& group) : group_{group} {}

  MmaTraits check(const TileStructure& structure) {
    const IntrinsicGroup& parts = group_.parts;
    if (parts.name.empty()) fail<InputError>("a group needs a name");
    if (!parts.compute) reject("it lacks its compute intrinsic");
    group_.compute = record_of(*parts.compute);
    measure_compute();
    check_part("init", parts.init, 0, 1, 0);
    const std::optional<Scope> a = check_part("load A", parts.load_a, 1, 2, 0);
    const std::optional<Scope> b = check_part("load B", parts.load_b, 2, 2, 0);
    const std::optional<Scope> stored = check_part("store", parts.store, 0, 2, 1);

    group_.read_scopes = scopes_of(structure.settings().reads);
    if (a || b) {
      if (a == Scope::kGlobal || b == Scope::kGlobal) reject("its loads must read shared memory");
      keep_only(group_.read_scopes, Scope::kShared, "reads");
    }
    group_.write_scopes = scopes_of(structure.settings().writes);
    if (stored) {
      // For sums that only an intrinsic can store, going without a cache means global memory.
      std::ranges::replace(group_.write_scopes, Scope::kRegister, Scope::kGlobal);
      keep_only(group_.write_scopes, *stored, "writes");
    }
    return group_;
  }

 private:
  [[noreturn]] void reject(const std::string& reason) const {
    fail<InputError>("group {} cannot be used: {}", group_.parts.name, reason);
  }

  IntrinsicPtr record_of(const IntrinsicName& name) const {
    try {
      return find_intrinsic(name);
    } catch (const ScheduleError& error) {
      reject(error.what());
    }
  }

  void measure_compute() {
    const Intrinsic& compute = *group_.compute;
    const Block meaning = *blocks_of(compute.meaning).at(0);
    const auto is_fragment = [](const OperandKind& kind) {
      return std::holds_alternative<Fragment>(kind);
    };
    const bool is_per_thread = compute.issuer == Unit::kThread;
    if (meaning.combine != Op::kAdd || compute.operands.size() != 3 ||
        !std::ranges::all_of(compute.operands, is_fragment) ||
        meaning.iterators.size() != (is_per_thread ? 1 : 3) || compute.issuer == Unit::kWarpgroup) {
      reject(to_string(compute.name) +
             " is neither a warp's matrix product nor a thread's dot product, in registers");
    }
    const auto extent = [&](size_t i) { return *meaning.iterators[i].extent.as_constant(); };
    group_.instruction_k = extent(meaning.iterators.size() - 1);
    if (is_per_thread) {
      group_.lanes = kLanes;
    } else {
      group_.instruction = {extent(0), extent(1)};
    }
  }

  /// Checks a part that has `operands` of its own, of which the one at `position` is that `operand`
  /// of the compute intrinsic. Returns the scope of its other operand.
  std::optional<Scope> check_part(std::string_view role, const std::optional<IntrinsicName>& name,
                                  size_t operand, size_t operands, size_t position) const {
    if (!name) {
      if (!group_.fragment_of(operand).opaque) return std::nullopt;
      reject(fmt::format("it lacks its {} intrinsic, which opaque fragments need", role));
    }
    const IntrinsicPtr part = record_of(*name);
    const Buffer& wanted = *group_.compute->meaning.buffers[operand];
    const bool fits =
        !group_.is_per_thread() && part->operands.size() == operands &&
        std::holds_alternative<Fragment>(part->operands[position]) &&
        part->meaning.buffers[position]->type == wanted.type &&
        part->meaning.buffers[position]->shape == wanted.shape &&
        (operands == 1 || std::holds_alternative<Addressed>(part->operands[1 - position]));
    if (!fits) {
      reject(fmt::format("{} is no {} for {}", to_string(*name), role,
                         to_string(group_.compute->name)));
    }
    if (operands == 1) return std::nullopt;
    return std::get<Addressed>(part->operands[1 - position]).scope;
  }

  void keep_only(std::vector<Scope>& scopes, Scope needed, std::string_view setting) const {
    if (std::ranges::count(scopes, needed) == 0) {
      reject(fmt::format("it needs {} memory, which the setting '{}' rules out", to_string(needed),
                         setting));
    }
    scopes = {needed};
  }

  MmaTraits group_;
};

/// Whether a factor can be given to an instruction that takes `wanted`, with no value changed.
bool widens_to(DType type, DType wanted) {
  return type == wanted || (byte_size(type) == 1 && byte_size(wanted) == 2);
}

}  // namespace

DType MmaTraits::operand_type(const Block& product, size_t axis) const {
  return compute ? type_of(axis + 1) : factors_of(product)->at(axis).type();
}

MmaTraits traits_of(const IntrinsicGroup& group, const TileStructure& structure) {
  return GroupChecker(group).check(structure);
}

MmaTraits plain_traits(const TileStructure& structure) {
  return {.parts = {.name = "plain", .trans_a = true},
          .lanes = kLanes,
          .read_scopes = scopes_of(structure.settings().reads),
          .write_scopes = scopes_of(structure.settings().writes)};
}

bool takes_types(const MmaTraits& group, const Block& product) {
  if (!group.compute) return true;
  const std::array<Expr, 2> factors = *factors_of(product);
  return is_float(group.type_of(0)) == is_float(product.value.type()) &&
         widens_to(factors[0].type(), group.type_of(1)) &&
         widens_to(factors[1].type(), group.type_of(2));
}

std::optional<std::string> why_not_computed(const MmaTraits& group, const Program& program,
                                            const Block& product) {
  if (!takes_types(group, product)) return lacks_types_of(product);
  if (!group.compute) return std::nullopt;
  const Intrinsic& compute = *group.compute;
  if (auto reason = why_not_allowed(compute, program)) return reason;
  if (compute.exact_terms != 0 && !program.allow.fp8_sums) return "it needs allow=fp8_sums";
  if ((group.parts.store || compute.needs.f16_sums) && group_sum_of(program, product)) {
    return "its sums cannot be scaled in their registers";
  }
  if (compute.needs.f16_sums &&
      program.buffer(product.target.buffer).role != BufferRole::kTemporary) {
    return "its sums are f16, and the result is wider";
  }
  return std::nullopt;
}

}  // namespace tilewright
