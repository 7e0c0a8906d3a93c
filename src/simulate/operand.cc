#include "simulate/operand.h"

#include <algorithm>
#include <utility>

#include "ir/target.h"
#include "simulate/tensor_map.h"
#include "support/map_to_vector.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright::simulator {
namespace {

/// The value of `index` at each point of a box over `vars`, row-major.
std::vector<int64_t> tabulate(const Index& index, std::span<const Var> vars,
                              std::span<const int64_t> shape) {
  if (vars.empty()) {
    ensure(index.terms().empty(), "a tile's layout mentions only its coordinates");
    return {index.constant()};
  }
  // Rows that differ by a constant, as nearly all do, are tabulated once.
  std::map<Index, std::vector<int64_t>> rows;
  std::vector<int64_t> table;
  for (int64_t at = 0; at < shape.front(); ++at) {
    const Index fixed = Substitution(vars.front(), at)(index);
    const auto [row, is_new] = rows.try_emplace(fixed - fixed.constant());
    if (is_new) row->second = tabulate(row->first, vars.subspan(1), shape.subspan(1));
    for (const int64_t value : row->second) table.push_back(value + fixed.constant());
  }
  return table;
}

class RegisterOperand final : public TileOperand {
 public:
  RegisterOperand(const kir::RegisterTile& tile, const Fragment& fragment,
                  const std::vector<int64_t>& shape, const Symbols& symbols)
      : array_(symbols.array(tile.first.memory)),
        first_(tile.first.offset, symbols, "the first register in " + array_.memory->name),
        registers_(fragment.registers()) {
    Index position;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      position = (position * shape[axis]) + fragment.element[axis];
      elements_ *= shape[axis];
    }
    ensure(position.range().min >= 0 && position.range().max < elements_,
           "a fragment lies within its tile");
    positions_ = tabulate(position, std::array{fragment.thread, fragment.reg},
                          std::array{fragment.thread.range().count(), registers_});
  }

  DenseTile gather(const Issue& issue) override {
    DenseTile tile(elements_, {.poison = true});
    visit(issue, &Registers::read,
          [&](const Values& values, int lane, int64_t at) { tile[at] = values.get(lane); });
    return tile;
  }

  void scatter(const Issue& issue, const DenseTile& tile) override {
    visit(issue, &Registers::write,
          [&](Values& values, int lane, int64_t at) { values.set(lane, tile[at]); });
  }

 private:
  /// Calls `use` with each register of each issuing thread, and its position in the tile.
  template <typename Ordinary, typename Use>
  void visit(const Issue& issue, Ordinary ordinary, Use use) const {
    const int64_t first = first_.uniform(issue.warps, issue.lanes);
    if (!array_.holds(first, registers_)) {
      report_out_of_bounds(array_, first, issue.warps.front()->thread(0));
    }
    int64_t first_thread = -first_lane(issue.lanes);
    for (Warp* warp : issue.warps) {
      Registers& registers = warp->registers[array_.slot];
      for (int64_t reg = 0; reg < registers_; ++reg) {
        auto& values = issue.unit ? registers.lend(array_, first + reg, issue.unit->event.time)
                                  : (registers.*ordinary)(array_, first + reg);
        for_each_lane(issue.lanes, [&](int lane) {
          use(values, lane, positions_[((first_thread + lane) * registers_) + reg]);
        });
      }
      first_thread += kWarpThreads;
    }
  }

  Array array_;
  Control first_;
  int64_t registers_;
  int64_t elements_ = 1;
  /// By thread, then by register.
  std::vector<int64_t> positions_;
};

/// An operand in shared or global memory.
class StoredOperand : public TileOperand {
 public:
  explicit StoredOperand(Array array) : array_(std::move(array)) {}

  DenseTile gather(const Issue& issue) final {
    const std::vector<int64_t>& offsets = locate(issue, false);
    DenseTile tile(offsets.size());
    visit(issue, offsets, [&](Storage& storage, size_t at, const Accessor& reader) {
      tile[at] = storage.read(array_, offsets[at], reader);
    });
    return tile;
  }

  void scatter(const Issue& issue, const DenseTile& tile) final {
    const std::vector<int64_t>& offsets = locate(issue, true);
    const std::span filled = std::span(offsets).first(std::min(offsets.size(), tile.size()));
    visit(issue, filled, [&](Storage& storage, size_t at, const Accessor& writer) {
      storage.write(array_, offsets[at], tile[at], writer);
    });
  }

 protected:
  const Array& array() const { return array_; }
  /// The offset of each element of the tile, or kClipped.
  virtual const std::vector<int64_t>& locate(const Issue& issue, bool writes) = 0;

 private:
  template <typename Use>
  void visit(const Issue& issue, std::span<const int64_t> offsets, Use use) const {
    const Warp& leader = *issue.warps.front();
    Storage& storage = array_.memory->scope == Scope::kShared ? issue.cta->shared
                                                              : leader.storage(array_, issue.lanes);
    std::vector<Accessor> accessors;
    if (issue.unit) {
      accessors.push_back(*issue.unit);
    } else {
      for (const Warp* warp : issue.warps) {
        for_each_lane(issue.lanes, [&](int each) { accessors.push_back(warp->accessor(each)); });
      }
    }
    size_t turn = 0;
    for (size_t at = 0; at < offsets.size(); ++at) {
      if (offsets[at] == kClipped) continue;
      if (!array_.holds(offsets[at], 1)) {
        report_out_of_bounds(array_, offsets[at], leader.thread(first_lane(issue.lanes)));
      }
      use(storage, at, accessors[turn]);
      if (++turn == accessors.size()) turn = 0;
    }
  }

  Array array_;
};

class AddressedOperand final : public StoredOperand {
 public:
  /// `alignment` is in bytes, for the tile's first element.
  AddressedOperand(const kir::MemoryTile& tile, const std::vector<int64_t>& shape,
                   int64_t alignment, const Symbols& symbols)
      : StoredOperand(symbols.array(tile.first.memory)),
        first_(tile.first.offset, symbols, "a tile's address in " + tile.first.memory->name),
        steps_(tabulate(tile.layout.offset, tile.layout.coordinates, shape)),
        swizzle_(tile.layout.swizzle),
        alignment_(alignment) {}

 private:
  const std::vector<int64_t>& locate(const Issue& issue, bool /*writes*/) override {
    const int64_t first = first_.uniform(issue.warps, issue.lanes);
    std::vector<int64_t>& offsets = offsets_[first];
    if (!offsets.empty()) return offsets;
    if (!array().is_aligned(first, alignment_)) {
      report(Fault::kMisaligned, "the tile at {} must be aligned to {} bytes",
             array().element_name(first), alignment_);
    }
    // The asynchronous proxy swizzles by the bits of the address itself, eight lines at a time.
    if (issue.unit && swizzle_ != 0 && !array().is_aligned(0, swizzle_period(swizzle_))) {
      report(Fault::kMisaligned, "{} starts at byte {}, within a swizzle pattern of {} bytes",
             array().memory->name, array().byte_offset, swizzle_period(swizzle_));
    }
    for (const int64_t step : steps_) {
      offsets.push_back(kir::swizzled(first + step, array().memory->type, swizzle_));
    }
    return offsets;
  }

  Control first_;
  std::vector<int64_t> steps_;
  int64_t swizzle_;
  int64_t alignment_;
  /// By the first.
  std::map<int64_t, std::vector<int64_t>> offsets_;
};

class MappedOperand final : public StoredOperand {
 public:
  MappedOperand(const kir::MappedTile& tile, const Symbols& symbols)
      : StoredOperand(symbols.array(tile.map->memory)),
        map_(encode(tile.map, symbols)),
        axes_(tile.axes) {
    ensure(tile.corner.size() == tile.map->box.size(), "a box has a corner on each axis");
    for (const kir::Expr& coordinate : tile.corner) {
      corner_.emplace_back(coordinate, symbols, "a corner in the map " + tile.map->name);
    }
    for (const kir::Expr& shift : tile.offsets) {
      shifts_.emplace_back(shift, symbols, "an offset in the map " + tile.map->name);
    }
  }

 private:
  const std::vector<int64_t>& locate(const Issue& issue, bool writes) override {
    const auto values_of = [&](const std::vector<Control>& controls) {
      return map_to_vector(controls,
                           [&](auto& one) { return one.uniform(issue.warps, issue.lanes); });
    };
    const std::vector<int64_t> corner = values_of(corner_);
    if (writes && std::ranges::min(corner) < 0) {
      report(Fault::kOutOfBounds, "a store through the map {} starts at [{}]", map_.recipe->name,
             join(corner, ", "));
    }
    // The hardware clips a store in whole 16-byte units.
    const int64_t row = map_.extents.back();
    if (writes && row * map_.array.width % 16 != 0 && corner.back() + map_.box.back() > row) {
      report(Fault::kOutOfBounds, "a store through the map {} runs on past a row of {} elements",
             map_.recipe->name, row);
    }
    offsets_ = map_.recipe->im2col ? map_.im2col_offsets(corner, values_of(shifts_))
                                   : map_.offsets(corner, axes_);
    return offsets_;
  }

  EncodedMap map_;
  std::vector<int> axes_;
  std::vector<Control> corner_;
  std::vector<Control> shifts_;
  std::vector<int64_t> offsets_;
};

/// What a copy through a map moves, and the axis of it that each axis of the operand runs along.
struct MovedBox {
  MovedBox(const kir::MappedTile& tile, const Symbols& symbols)
      : map(*tile.map), extents(encode(tile.map, symbols).box), axes(tile.axes) {
    if (!map.im2col) return;
    extents = {map.im2col->pixels, extents.back()};
    axes = {0, 1};
  }

  const kir::TensorMapInfo& map;
  std::vector<int64_t> extents;
  std::vector<int> axes;
};

/// The hardware moves the map's box, whatever tile the call describes. It may leave out the
/// tile's last rows.
void require_box_is_tile(const MovedBox& moved, const std::vector<int64_t>& shape) {
  std::vector<int64_t> box(moved.extents.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    ensure(moved.axes.at(axis) >= 0 || shape[axis] == 1, "a tile runs along axes of its map");
    if (moved.axes[axis] >= 0) box.at(moved.axes[axis]) = shape[axis];
  }
  if (const int rows = moved.axes.front(); rows >= 0 && shape.size() > 1) {
    box[rows] = std::min(box[rows], moved.extents[rows]);
  }
  if (box != moved.extents) {
    report(Fault::kProtocol, "the map {} has the box [{}], but the instruction moves [{}]",
           moved.map.name, join(moved.extents, ", "), join(box, ", "));
  }
}

/// It also lays that box out densely, with the map's swizzle.
void require_layout_is_box(const kir::MemoryTile& tile, const MovedBox& moved,
                           const std::vector<int64_t>& shape) {
  const kir::TensorMapInfo& map = moved.map;
  Index dense;
  for (int axis = 0; axis < std::ssize(moved.extents); ++axis) {
    dense *= moved.extents[axis];
    const auto along = std::ranges::find(moved.axes, axis);
    if (along != moved.axes.end()) dense += tile.layout.coordinates[along - moved.axes.begin()];
  }
  const std::vector<Var>& vars = tile.layout.coordinates;
  if (tile.layout.swizzle != map.swizzle ||
      tabulate(tile.layout.offset, vars, shape) != tabulate(dense, vars, shape)) {
    report(Fault::kProtocol, "the tile in {} is not laid out as the map {} lays out its box",
           tile.first.memory->name, map.name);
  }
}

std::shared_ptr<TileOperand> prepare_addressed(const kir::MemoryTile& tile, const Addressed& kind,
                                               const kir::Call& call,
                                               const std::vector<int64_t>& shape,
                                               const Symbols& symbols) {
  ensure(tile.layout.coordinates.size() == shape.size(), "a layout has its operand's axes");
  ensure(tile.first.memory->scope == kind.scope && !tile.first.rank,
         "a tile is in the memory that its instruction reaches");
  for (const kir::Operand& other : call.operands) {
    if (const auto* mapped = std::get_if<kir::MappedTile>(&other)) {
      const MovedBox moved(*mapped, symbols);
      require_box_is_tile(moved, shape);
      require_layout_is_box(tile, moved, shape);
    }
  }
  return std::make_shared<AddressedOperand>(tile, shape, kind.alignment, symbols);
}

}  // namespace

std::shared_ptr<TileOperand> prepare_operand(const kir::Call& call, size_t position,
                                             const std::vector<int64_t>& shape, Symbols& symbols) {
  const kir::Operand& operand = call.operands[position];
  const kir::Memory memory = match(
      operand, [](const kir::MappedTile& tile) { return tile.map->memory; },
      [](const auto& tile) { return tile.first.memory; });
  ensure(memory->type == call.intrinsic->meaning.buffers[position]->type,
         "an operand has the type that the instruction's meaning gives it");
  const OperandKind& kind = call.intrinsic->operands[position];
  if (position == 0) symbols.mark_written(memory);
  return match(
      operand,
      [&](const kir::RegisterTile& tile) -> std::shared_ptr<TileOperand> {
        return std::make_shared<RegisterOperand>(tile, std::get<Fragment>(kind), shape, symbols);
      },
      [&](const kir::MemoryTile& tile) {
        return prepare_addressed(tile, std::get<Addressed>(kind), call, shape, symbols);
      },
      [&](const kir::MappedTile& tile) -> std::shared_ptr<TileOperand> {
        ensure(std::get<Mapped>(kind).im2col == tile.map->im2col.has_value(),
               "a map is of the kind that its instruction takes");
        return std::make_shared<MappedOperand>(tile, symbols);
      });
}

}  // namespace tilewright::simulator
