#include "lower/tile_scheduler.h"

#include <algorithm>
#include <span>

#include "ir/kernel_index.h"

namespace tilewright::lowering {
namespace {

using Loops = std::span<const LoopPtr>;

/// The product of the loops' extents, in a type that also holds a worker's step past the last tile.
kir::Expr iterations_of(Context& context, Loops loops) {
  const Resources& resources = context.resources;
  const int64_t reach = checked_add(resources.max_tiles, resources.max_workers);
  kir::Expr count = kir::resize(kir::integer_type({0, reach}), 1);
  for (const LoopPtr& loop : loops) count = count * context.symbols.value(loop->extent);
  return count;
}

void define_index(Context& context, const Loop& loop, const kir::Expr& value, kir::Body& body) {
  if (loop.var.range().count() == 1) return;
  const kir::Variable variable = context.symbols.variable(loop.var);
  body.push_back({kir::Let{variable, kir::resize(variable->type, value)}});
}

/// Takes the loops' indices from a count of their iterations, the last loop fastest.
void define_indices(Context& context, Loops loops, const kir::Expr& position, kir::Body& body) {
  for (size_t i = 0; i < loops.size(); ++i) {
    const kir::Expr steps = position / iterations_of(context, loops.subspan(i + 1));
    define_index(context, *loops[i],
                 i == 0 ? steps : steps % context.symbols.value(loops[i]->extent), body);
  }
}

/// Rasterization: walks `band` iterations of the first loop before each step of the second, so that
/// tiles which run together share operands in L2. The last band may be short.
void define_rasterized(Context& context, Loops pair, int64_t band, const kir::Expr& position,
                       kir::Body& body) {
  const Index& rows = pair[0]->extent;
  const kir::Expr in_band = iterations_of(context, pair.last(1)) * band;
  const kir::Expr first = named("band_start", position / in_band * band, body);
  const bool is_even = rows.divisor() % band == 0;
  const kir::Expr height = named(
      "band_height", is_even ? band : kir::min(band, context.symbols.value(rows) - first), body);
  define_index(context, *pair[0], first + position % in_band % height, body);
  define_index(context, *pair[1], position % in_band / height, body);
}

/// Takes the distributed loops' indices from a place in the list of tiles.
void define_tile(Context& context, const kir::Expr& tile, kir::Body& body) {
  const Resources& resources = context.resources;
  const Loops loops = resources.grid_loops;
  if (resources.max_tiles == 0) return;
  if (resources.distribution->is_paired) {
    const kir::Expr length = context.symbols.value(loops.back()->extent);
    const kir::Expr place = named("place", tile % length, body);
    define_indices(context, loops.first(loops.size() - 1), tile / length, body);
    const kir::Expr is_long = kir::equal(place % 2, 0);
    define_index(context, *loops.back(), kir::select(is_long, length - 1 - place / 2, place / 2),
                 body);
    return;
  }
  const int64_t band = loops.size() < 2 ? 1
                                        : std::min(resources.distribution->band,
                                                   loops.last(2)[0]->var.range().count());
  if (band == 1) {
    define_indices(context, loops, tile, body);
    return;
  }
  const Loops outer = loops.first(loops.size() - 2);
  const kir::Expr in_pair = iterations_of(context, loops.last(2));
  define_indices(context, outer, tile / in_pair, body);
  define_rasterized(context, loops.last(2), band, outer.empty() ? tile : tile % in_pair, body);
}

}  // namespace

kir::Expr tile_count(Context& context) {
  return iterations_of(context, context.resources.grid_loops);
}

kir::Expr cta_count(Context& context) {
  const Resources& resources = context.resources;
  if (context.pieces) return context.pieces->workers * resources.cluster;
  kir::Expr workers = tile_count(context);
  if (resources.distribution && resources.distribution->is_paired) workers = (workers + 1) / 2;
  if (resources.distribution) workers = kir::min(workers, resources.distribution->workers);
  return workers * resources.cluster;
}

kir::Body place_in_grid(Context& context) {
  const Resources& resources = context.resources;
  const kir::Expr cta(kir::Builtin::kCta);
  kir::Body body;
  define_indices(context, resources.cluster_loops, cta % resources.cluster, body);
  for (const LoopPtr& loop : resources.later_cluster_loops) {
    define_index(context, *loop, cta % resources.cluster, body);
  }
  if (!resources.distribution && resources.max_tiles != 0) {
    define_indices(context, resources.grid_loops, cta / resources.cluster, body);
  }
  return body;
}

kir::Stmt for_each_scheduled_tile(Context& context, kir::Body body) {
  if (const std::optional<Pieces>& pieces = context.pieces) {
    kir::Body all = pieces->definitions;
    define_tile(context, pieces->tile, all);
    extend(all, std::move(body));
    return {counted_loop(pieces->index, 0, pieces->count, 1, std::move(all))};
  }
  const kir::Expr count = tile_count(context);
  const kir::Variable tile = kir::make_variable("tile", count.type());
  kir::Body all;
  define_tile(context, tile, all);
  if (context.balanced) all.push_back(context.balanced->placement);
  extend(all, std::move(body));
  const int64_t cluster = context.resources.cluster;
  const kir::Expr worker = kir::Expr(kir::Builtin::kCta) / cluster;
  const kir::Expr workers = kir::Expr(kir::Builtin::kCtas) / cluster;
  if (!context.resources.distribution->is_paired) {
    return {counted_loop(tile, worker, count, workers, std::move(all))};
  }
  const kir::Variable pair = kir::make_variable("pair", count.type());
  const kir::Expr first = kir::Expr(pair) * 2;
  kir::For both = counted_loop(tile, first, kir::min(first + 2, count), 1, std::move(all));
  return {counted_loop(pair, worker, (count + 1) / 2, workers, {{std::move(both)}})};
}

}  // namespace tilewright::lowering
