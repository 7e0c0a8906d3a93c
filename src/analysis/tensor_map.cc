#include "analysis/tensor_map.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/cases.h"
#include "ir/kernel.h"
#include "ir/target.h"

namespace tilewright {
namespace {

using Obstacle = std::optional<std::string_view>;

/// Whether a condition holds within the bounds. It may be on what one of their indices divides.
bool is_within(const Guard& bounds, const Index& condition) {
  const Guard wanted = Guard().require(condition);
  if (bounds.implies(wanted) || bounds.implies(coarsened(wanted))) return true;
  return std::ranges::any_of(bounds.conditions(), [&](const Index& bound) {
    return std::ranges::any_of(bound.terms(), [&](const Term& term) {
      return Guard().require(without_division(bound, term)).implies(wanted);
    });
  });
}

class Mapper {
 public:
  Mapper(const Buffer& buffer, const GlobalTile& tile) : buffer_(buffer), tile_(tile) {}

  Obstacle map(bool im2col) {
    if (!contiguous_axis(buffer_)) return "none of its axes is contiguous";
    order_axes();
    add_bounds();
    if (!im2col) join_fused_axes();
    if (const Obstacle obstacle = check_view()) return obstacle;
    if (const Obstacle obstacle = im2col ? walk_pixels() : check_box()) return obstacle;
    indices_ = tile_.bindings(indices_);
    const Guard bounds = bounds_.substituted(tile_.bindings);
    for (const Index& condition : tile_.guard.conditions()) {
      if (!is_within(bounds, condition) && !leave_tensor_unless(for_box(condition))) {
        return "its guard is tighter than its bounds";
      }
    }
    return std::nullopt;
  }

  MappedAccess result() && { return {std::move(view_), std::move(indices_)}; }

 private:
  bool is_coordinate(const Var& var) const {
    return std::ranges::count(tile_.coordinates, var) != 0;
  }
  Separated corner_and_rest(const Index& index) const {
    return separate(tile_.bindings(index), [this](const Var& var) { return is_coordinate(var); });
  }
  bool fills_units(int64_t elements) const {
    return elements * byte_size(buffer_.type) % kMapUnitBytes == 0;
  }

  void order_axes() {
    std::vector<size_t> order(buffer_.shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (!buffer_.strides.empty()) {
      const size_t contiguous = *contiguous_axis(buffer_);
      std::ranges::stable_sort(order, std::greater{}, [&](size_t axis) {
        return axis == contiguous ? -1 : buffer_.strides[axis];
      });
    }
    const std::vector<Stride> strides = strides_of(buffer_);
    for (const size_t axis : order) {
      view_.extents.push_back(buffer_.shape[axis]);
      view_.strides.push_back(strides[axis]);
      indices_.push_back(tile_.access.indices[axis]);
    }
  }

  void add_bounds() {
    for (size_t axis = 0; axis < indices_.size(); ++axis) {
      bounds_.require_within(indices_[axis], view_.extents[axis]);
    }
  }

  /// Takes `[i / 8, i % 8]` of a dense tensor for `[i]`, which has the same bounds.
  void join_fused_axes() {
    for (size_t inner = indices_.size(); inner-- > 1;) {
      const Index& index = indices_[inner];
      const std::optional<int64_t> extent = view_.extents[inner].as_constant();
      const bool is_digit = index.terms().size() == 1 && extent == index.terms()[0].extent &&
                            index.range() == Interval{0, *extent - 1};
      if (!is_digit) continue;
      const Stride dense{view_.strides[inner].factor * *extent, view_.strides[inner].sizes};
      if (view_.extents[inner - 1] != 1 && view_.strides[inner - 1] != dense) continue;

      const auto at = static_cast<ptrdiff_t>(inner);
      indices_[inner - 1] = indices_[inner - 1] * *extent + index;
      view_.extents[inner - 1] *= *extent;
      indices_.erase(indices_.begin() + at);
      view_.extents.erase(view_.extents.begin() + at);
      view_.strides.erase(view_.strides.begin() + at - 1);
    }
    add_bounds();
  }

  /// Padding after the last page ends between two boxes, and no bound of the tensor says so.
  Index for_box(const Index& condition) const {
    const bool is_gathered =
        std::ranges::any_of(indices_, [](const Index& i) { return has_lookup(i); });
    return is_gathered ? coarsened(condition) : condition;
  }

  /// A load gives zeros beyond its tensor, so a box can go there if a condition fails in all of it.
  bool leave_tensor_unless(const Index& condition) {
    const bool is_uniform = !condition.mentions([&](const Var& var) { return is_coordinate(var); });
    if (tile_.writes || !is_uniform || view_.extents.size() < 2) return false;
    const int64_t most = std::max<int64_t>(condition.range().max, 0);
    // Zero where the condition holds, and positive elsewhere.
    const Index failure = (Index(most) - condition) / (most + 1);
    Index& outermost = indices_.front();
    const int64_t beyond =
        view_.extents.front().range().max - std::min<int64_t>(outermost.range().min, 0);
    if (!std::in_range<std::int32_t>(failure.range().max) || !std::in_range<std::int32_t>(beyond))
      return false;
    outermost += failure * beyond;
    return std::in_range<std::int32_t>(outermost.range().max);
  }

  Obstacle check_view() {
    if (indices_.size() > kMaxMapRank) return "it has more than 5 axes";
    for (size_t axis = 0; axis < indices_.size(); ++axis) {
      const int64_t reach =
          std::max(tile_.bindings(indices_[axis]).range().max, view_.extents[axis].range().max);
      if (!std::in_range<std::int32_t>(reach)) return "its coordinates pass 32 bits";
      if (axis + 1 == indices_.size()) break;
      // The stride of an axis of extent 1 is never used, but a tensor map needs a valid one.
      if (view_.extents[axis] == 1) view_.strides[axis] = {kMapUnitBytes};
      if (!fills_units(view_.strides[axis].divisor()))
        return "its pitch is no multiple of 16 bytes";
    }
    const Separated row = corner_and_rest(indices_.back());
    if (!row.inner.as_var()) return "the tile's rows are not rows of it";
    if (!fills_units(row.outer.divisor())) {
      return "the tile's rows do not start at multiples of 16 bytes";
    }
    // TMA clips a store in 16-byte units, so it would overwrite what follows a row whose length is
    // no multiple of 16 bytes.
    if (tile_.writes && !fills_units(view_.extents.back().divisor())) {
      return "its rows do not end at multiples of 16 bytes";
    }
    return std::nullopt;
  }

  Obstacle check_box() const {
    std::vector<Var> unplaced = tile_.coordinates;
    for (const Index& index : indices_) {
      const Index along = corner_and_rest(index).inner;
      if (along != 0 && (!along.as_var() || std::erase(unplaced, *along.as_var()) == 0)) {
        return "the tile is no box of it";
      }
    }
    return unplaced.empty() ? std::nullopt : Obstacle("the tile repeats its elements");
  }

  /// The iterator that counts the tile's pixels one by one.
  std::optional<Var> pixel_iterator() const {
    for (const Index& index : indices_) {
      for (const Term& term : index.terms()) {
        const std::optional<Var> var = term.var();
        if (var && corner_and_rest(*var).inner == tile_.coordinates[0]) return var;
      }
    }
    return std::nullopt;
  }

  /// Each axis between the images and the channels must be `step * digit + offset`, where the
  /// digits are those of the pixel's number, and the images take what is left of it.
  Obstacle walk_pixels() {
    const size_t rank = indices_.size();
    const std::optional<Var> pixel = rank < 3 ? std::nullopt : pixel_iterator();
    if (!pixel || corner_and_rest(indices_.back()).inner != tile_.coordinates[1]) {
      return "it is not read as pixels of channels";
    }
    const auto is_pixel = [&](const Var& var) { return var == *pixel; };
    const int64_t values = int64_t{1} << kir::Im2col::corner_bits(rank - 2);
    const std::vector<int64_t> zeros(rank - 2);
    PixelWalk walk{zeros, zeros, zeros};
    indices_.resize(2 * rank - 2);
    int64_t walked = 1;
    for (size_t axis = rank - 1; axis-- > 1;) {
      const auto [shift, position] = separate(indices_[axis], is_pixel);
      const int64_t step = std::max<int64_t>(position.divisor(), 1);
      const int64_t count = position.range().max / step + 1;
      const std::optional<int64_t> extent = view_.extents[axis].as_constant();
      if (!extent || position != digit(*pixel, walked, count) * step ||
          corner_and_rest(shift).inner != 0) {
        return "its pixels are not walked in order";
      }
      const int64_t lower = shift.range().min;
      const int64_t upper = lower + (count - 1) * step - (*extent - 1);
      if (step > kir::Im2col::kMaxStep || shift.range().count() > values ||
          std::min(lower, upper) < -values / 2 || std::max(lower, upper) >= values / 2) {
        return "its window or its step is too large";
      }
      walk.lower[axis - 1] = lower;
      walk.upper[axis - 1] = upper;
      walk.steps[axis - 1] = step;
      indices_[axis] = position + lower;
      indices_[rank + axis - 1] = shift - lower;
      walked *= count;
    }
    const auto [first_image, image] = separate(indices_[0], is_pixel);
    if (image != *pixel / walked || corner_and_rest(first_image).inner != 0) {
      return "its pixels are not walked in order";
    }
    view_.im2col = std::move(walk);
    return std::nullopt;
  }

  const Buffer& buffer_;
  const GlobalTile& tile_;
  MapView view_;
  std::vector<Index> indices_;
  /// Where the map reads and writes, in terms of the iterators.
  Guard bounds_;
};

}  // namespace

std::variant<MappedAccess, std::string> map_tile(const Program& program, const GlobalTile& tile,
                                                 bool im2col) {
  const Buffer& buffer = program.buffer(tile.access.buffer);
  Mapper mapper(buffer, tile);
  if (const Obstacle obstacle = mapper.map(im2col)) {
    return fmt::format("no tensor map can move a tile of {}: {}", buffer.name, *obstacle);
  }
  return std::move(mapper).result();
}

}  // namespace tilewright
