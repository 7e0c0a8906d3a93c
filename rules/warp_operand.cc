#include "rules/warp_operand.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/strides.h"
#include "analysis/tile_match.h"
#include "intrinsics/intrinsics.h"
#include "rules/cooperative_copy.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// One more unit of 16 bytes in each row spreads a column over all banks.
constexpr int64_t kBankUnitBytes = 16;
constexpr int64_t kWidestSwizzleBytes = 128;
constexpr int64_t kLeastAsynchronousBytes = 4;

}  // namespace

bool is_stored_by_terms(const Program& program, const Block& product, size_t side) {
  // The longest iterator that steps through memory one element at a time decides.
  const Iterator* longest = nullptr;
  for_each_load(factors_of(product)->at(side), [&](const Access& load, const Guard&) {
    const std::optional<size_t> axis = contiguous_axis(program.buffer(load.buffer));
    if (!axis) return;
    for (const Term& term : load.indices[*axis].terms()) {
      const auto iterator = std::ranges::find(product.iterators, term.var(), &Iterator::var);
      if (term.scale != 1 || term.lower != 1 || iterator == product.iterators.end()) continue;
      if (longest == nullptr || iterator->extent.range().max > longest->extent.range().max) {
        longest = &*iterator;
      }
    }
  });
  return longest == nullptr || longest->reduces;
}

WarpOperand::WarpOperand(Schedule& schedule, BlockRef product, const CheckedGroup& group,
                         size_t side)
    : schedule_(schedule),
      product_(product),
      group_(group),
      side_(side),
      type_(group.factor_type(*site_of(schedule, product), side)),
      is_stored_by_terms_(
          is_stored_by_terms(program_of(schedule), *site_of(schedule, product), side)) {}

void WarpOperand::add_fetch(size_t spatial, size_t terms, Scope scope) {
  const BlockSite product = site_of(schedule_, product_);
  const Expr factor = factors_of(*product)->at(side_);
  spatial_ = position_in_copy(*product, factor, spatial);
  terms_ = position_in_copy(*product, factor, terms);
  fetch_ = fragment_ = schedule_.reindex(product_, static_cast<int64_t>(side_), scope);
}

void WarpOperand::add_fragment() {
  fragment_ = schedule_.reindex(product_, static_cast<int64_t>(side_), Scope::kRegister);
}

void WarpOperand::attach_fragment(LoopRef step) {
  schedule_.compute_at(fragment_, step);
  const std::vector<LoopRef> loops = own_loops(schedule_, fragment_);
  move_inward(schedule_, loops, {spatial_, terms_});
  if (group_.is_per_thread()) {
    schedule_.vectorize(schedule_.fuse({loops[spatial_], loops[terms_]}));
  } else if (const std::optional<IntrinsicName>& load = group_.load(side_)) {
    const std::vector<LoopRef> parts =
        schedule_.split(loops[spatial_], {kRest, group_.unit[side_]});
    schedule_.annotate(schedule_.blockize(parts[1]), *load);
  }
}

TileShape WarpOperand::shape(const WarpTile& tile, bool rows_of_terms) const {
  if (rows_of_terms) return {spatial_, terms_, tile.extent(side_), tile.terms};
  return {terms_, spatial_, tile.terms, tile.extent(side_)};
}

void WarpOperand::attach_fetch(LoopRef slot, const WarpTile& tile, bool swizzles) {
  schedule_.compute_at(fetch_, slot);
  const TileShape rows = shape(tile, group_.has_rows_of_terms(side_));
  const int64_t element = byte_size(type_);
  const int64_t swizzle = std::min(rows.row_length * element, kWidestSwizzleBytes);
  if (group_.is_per_thread() && group_.has_rows_of_terms(side_)) {
    // In panels of one instruction's terms, all that a thread loads for one step is contiguous.
    lay_out_rows(schedule_, fetch_, rows.across, rows.along, group_.unit_terms);
  } else if (swizzles && swizzle > kBankUnitBytes) {
    const int64_t panel = swizzle / element;
    lay_out_rows(schedule_, fetch_, rows.across, rows.along, panel < rows.row_length ? panel : 0);
    schedule_.swizzle(fetch_, kResult, swizzle);
  } else {
    lay_out_rows(schedule_, fetch_, rows.across, rows.along);
    schedule_.storage_align(fetch_, kResult, kBankUnitBytes / element);
  }
}

std::optional<IntrinsicName> WarpOperand::asynchronous_copy(int64_t length) const {
  // Where the shared tile lies the other way, or in narrow panels, a vector is not contiguous.
  if (is_stored_by_terms_ != group_.has_rows_of_terms(side_)) {
    length = 1;
  } else if (group_.is_per_thread() && is_stored_by_terms_) {
    length = std::min(length, group_.unit_terms);
  }
  if (length * byte_size(type_) < kLeastAsynchronousBytes ||
      !as_zero_padded_load(site_of(schedule_, fetch_)->value)) {
    return std::nullopt;
  }
  IntrinsicName name{"cp_async", {type_}, {length}};
  if (!find_intrinsic(name)->runs_on(state_of(schedule_).target)) return std::nullopt;
  return name;
}

int64_t WarpOperand::longest_fetch(const WarpTile& tile) const {
  const TileShape rows = shape(tile, is_stored_by_terms_);
  return std::min(rows.row_length,
                  longest_vector(program_of(schedule_), *site_of(schedule_, fetch_), rows.along));
}

bool WarpOperand::can_run_ahead(const WarpTile& tile) const {
  return asynchronous_copy(longest_fetch(tile)).has_value();
}

void WarpOperand::spread_fetch(const WarpTile& tile, const std::vector<int64_t>& lengths,
                               bool runs_ahead) {
  const TileShape rows = shape(tile, is_stored_by_terms_);
  const int64_t longest = longest_fetch(tile);
  std::vector<int64_t> options;
  for (const int64_t wanted : lengths) {
    const int64_t length = std::min(wanted, longest);
    if (std::ranges::count(options, length) == 0) options.push_back(length);
  }
  const int64_t length = schedule_.sample_categorical(side_ == 0 ? "fetch_a" : "fetch_b", options);
  const std::optional<IntrinsicName> copy = runs_ahead ? asynchronous_copy(length) : std::nullopt;
  copy_cooperatively(schedule_, fetch_, rows, tile.threads(), copy ? copy->sizes[0] : length, copy);
}

}  // namespace tilewright
