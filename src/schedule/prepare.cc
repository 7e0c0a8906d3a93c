// extract, pack_bits and prepare: computing what depends on constants alone just once, into a
// layout of the schedule's choice.

#include <algorithm>
#include <bit>

#include "analysis/constants.h"
#include "analysis/dataflow.h"
#include "ir/value_range.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

Expr with_part_replaced(const Expr& value, const Expr& part, const Expr& replacement) {
  if (value == part) return replacement;
  if (value.as<Apply>() == nullptr) return value;
  std::vector<Expr> operands = value.as<Apply>()->operands;
  for (Expr& operand : operands) operand = with_part_replaced(operand, part, replacement);
  return with_operands(value, std::move(operands));
}

/// The load of a part that has been stored. A mask keeps what was known of a small integer's range.
Expr as_narrow_as(const Expr& part, const Expr& load) {
  const std::optional<Interval> range = whole_range(part);
  const bool is_small = load.type() == u8 && range->max < range_of(i8).max;
  if (!is_small) return Expr::cast(part.type(), load);
  const auto bits = static_cast<int64_t>(std::bit_width(static_cast<std::uint64_t>(range->max)));
  return Expr::cast(part.type(), bit_field(load, 0, bits));
}

/// extract of the part `S[k / 128] + 1`:
///                                              for k < 4: S_part[k] = S[k] + 1
///   for k < 512: ... (S[k / 128] + 1)    =>    for k < 512: ... S_part[k / 128]
NodeId extract_part(Program& program, const BlockSite& site, int64_t position) {
  require_free_standing(program, site);
  const std::vector<Expr> parts = parts_of(site->value);
  if (position < 0 || position >= std::ssize(parts) || !site->guard.empty()) {
    refuse("block {} has no part {} that it always computes", site->name, position);
  }
  const Expr& part = parts[position];
  std::vector<Iterator> axes;
  std::vector<Index> element;
  Substitution at_start;
  for (const Iterator& iterator : site->iterators) {
    const int64_t run = run_of(part, iterator.var);
    if (run == 0) continue;
    const Index extent = ceil_div(iterator.extent, run);
    axes.push_back({Var::below(iterator.var.name(), extent), extent});
    at_start.set(iterator.var, axes.back().var * run);
    element.push_back(Index(iterator.var) / run);
  }
  std::string name = site->name;
  for_each_load(part, [&, first = true](const Access& load, const Guard&) mutable {
    if (std::exchange(first, false)) name = program.buffer(load.buffer).name;
  });
  Cache cache = add_cache(program, name + "_part", narrowest_holder(part), Scope::kGlobal, axes);
  const Expr load = program.load({cache.access.buffer, element});
  Block reader = *site;
  reader.value = with_part_replaced(reader.value, part, as_narrow_as(part, load));
  update(program, std::move(reader));
  cache.twin.target = {cache.access.buffer, cache.to_twin(cache.access.indices)};
  cache.twin.value = Expr::cast(load.type(), substitute(substitute(part, at_start), cache.to_twin));
  return insert_nest(program, site.nest, std::move(cache.twin));
}

/// pack_bits of T, whose values are 0 to 15:
///   for w, c < 8: T[w, c] = f(w, c)    =>    for w: T[w] = f(w, 0) + 16 * f(w, 1) + ...
///   ... T[a, b]                              ... bits(T[a], 4 * b, 4)
void pack_last_axis(Program& program, const BlockSite& site) {
  require_unscheduled(program, site);
  require_plain_target(*site);
  Buffer buffer = program.buffer(site->target.buffer);
  if (site->combine || !site->guard.empty() || is_float(buffer.type) || buffer.is_constant ||
      buffer.role != BufferRole::kTemporary || buffer.scope != Scope::kGlobal ||
      !buffer.strides.empty() || buffer.shape.empty()) {
    refuse("{} is no dense, elementwise temporary of integers in global memory", buffer.name);
  }
  const int64_t count = buffer.shape.back().as_constant().value_or(0);
  const Interval range = whole_range(site->value).value();
  if (count < 2 || kWordBits % count != 0 || range.count() > int64_t{1} << (kWordBits / count)) {
    refuse("the rows of {} do not fill one word each", buffer.name);
  }
  const int64_t width = kWordBits / count;
  const auto whole = [](int64_t value) { return Expr::constant(Scalar::of_int(i32, value)); };
  const auto plus = [&](const Expr& value, int64_t more) {
    return more == 0 ? value : Expr::apply(Op::kAdd, {value, whole(more)});
  };

  Block block = *site;
  const Var last = block.target.indices.back().as_var().value();
  const Expr code = plus(Expr::cast(i32, block.value), -range.min);
  block.value = substitute(code, {last, 0});
  for (int64_t i = 1; i < count; ++i) {
    const auto place = static_cast<std::int32_t>(std::uint32_t{1} << (i * width));
    block.value = Expr::apply(
        Op::kAdd,
        {block.value, Expr::apply(Op::kMul, {substitute(code, {last, i}), whole(place)})});
  }
  block.target.indices.pop_back();
  std::erase_if(block.iterators, [&](const Iterator& iterator) { return iterator.var == last; });

  const BufferId id = block.target.buffer;
  const DType type = std::exchange(buffer.type, i32);
  buffer.shape.pop_back();
  buffer.alignment = std::max(buffer.alignment, byte_size(i32));
  program.replace(id, std::move(buffer));
  for (const BlockSite& reader : readers_of(program, id)) {
    require_unscheduled(program, reader);
    replace_loads_of(program, reader, id, [&](Access access) {
      const Index first = access.indices.back() * width;
      access.indices.pop_back();
      return Expr::cast(type, plus(bit_field(program.load(access), first, width), range.min));
    });
  }
  program.body[site.nest] = make_nest(std::move(block));
}

void mark_as_prepared(Program& program, const BlockSite& site) {
  require_free_standing(program, site);
  Buffer buffer = program.buffer(site->target.buffer);
  if (buffer.role != BufferRole::kTemporary || buffer.scope != Scope::kGlobal) {
    refuse("{} is no temporary in global memory", buffer.name);
  }
  if (!is_constant(program, *site)) refuse("{} depends on more than constants", buffer.name);
  buffer.is_constant = true;
  program.replace(site->target.buffer, std::move(buffer));
}

}  // namespace

constinit const Primitive kExtract = declare<extract_part>("extract", {"block", "part"});
constinit const Primitive kPackBits = declare<pack_last_axis>("pack_bits", {"block"});
constinit const Primitive kPrepare = declare<mark_as_prepared>("prepare", {"block"});

BlockRef Schedule::extract(BlockRef block, int64_t part) {
  return record(*state_, kExtract, block, part);
}

void Schedule::pack_bits(BlockRef block) { record(*state_, kPackBits, block); }

void Schedule::prepare(BlockRef block) { record(*state_, kPrepare, block); }

}  // namespace tilewright
