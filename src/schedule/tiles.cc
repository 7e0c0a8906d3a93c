// blockize, annotate and tensorize: from a loop nest to one instruction.
//
//   for i < 64            blockize   tile             tensorize   tile as tma_load<f16, 64, 64>
//     for k < 64             =>        for i < 64        =>         for i < 64
//       A_shared[i, k] = ...             ...                          ...
//
// `annotate` makes it `tile for tma_load<...>`, which a postprocessor tensorizes later.

#include "analysis/tile_match.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

NodeId wrap_as_tile(Program& program, const LoopSite& outermost) {
  for (const Loop* loop = outermost.node.get(); loop != nullptr;) {
    require_serial(*loop);
    if (!loop->extent.as_constant() || !loop->guard.empty()) {
      refuse("loop {} does not always run the same iterations", loop->var.name());
    }
    if (loop->body.size() != 1 || std::holds_alternative<TilePtr>(loop->body[0])) {
      refuse("loop {} is not part of a perfect nest around one block", loop->var.name());
    }
    const auto* inner = std::get_if<LoopPtr>(loop->body.data());
    loop = inner != nullptr ? inner->get() : nullptr;
  }
  const Tile tile{fresh_node_id(), {outermost.node}};
  replace(program, outermost->id, {make_stmt(tile)});
  return tile.id;
}

void require_untensorized(const Tile& tile) {
  if (tile.tensorized) refuse("the tile has been tensorized already");
}

void annotate_tile(Program& program, const TileSite& tile, const IntrinsicPtr& intrinsic) {
  require_untensorized(*tile);
  update(program, Tile{tile->id, tile->body, intrinsic, /*tensorized=*/false, tile->init});
}

void annotate_tile_init(Program& program, const TileSite& tile, const IntrinsicPtr& intrinsic) {
  require_untensorized(*tile);
  update(program, Tile{tile->id, tile->body, tile->intrinsic, /*tensorized=*/false, intrinsic});
}

void unannotate_tile(Program& program, const TileSite& tile) {
  require_untensorized(*tile);
  if (!tile->intrinsic && !tile->init) refuse("the tile has no annotation");
  update(program, Tile{tile->id, tile->body});
}

void tensorize_tile(Program& program, const TileSite& tile, const IntrinsicPtr& intrinsic) {
  require_untensorized(*tile);
  match_tile(program, blocks_under(program, id_of(tile->body[0])).at(0), *intrinsic);
  update(program, Tile{tile->id, tile->body, intrinsic, /*tensorized=*/true});
}

}  // namespace

constinit const Primitive kBlockize = declare<wrap_as_tile>("blockize", {"loop"});
constinit const Primitive kAnnotate = declare<annotate_tile>("annotate", {"tile", "intrinsic"});
constinit const Primitive kAnnotateInit =
    declare<annotate_tile_init>("annotate_init", {"tile", "intrinsic"});
constinit const Primitive kUnannotate = declare<unannotate_tile>("unannotate", {"tile"});
constinit const Primitive kTensorize = declare<tensorize_tile>("tensorize", {"tile", "intrinsic"});

TileRef Schedule::blockize(LoopRef loop) { return record(*state_, kBlockize, loop); }

void Schedule::annotate(TileRef tile, const IntrinsicName& intrinsic) {
  record(*state_, kAnnotate, tile, intrinsic);
}

void Schedule::annotate_init(TileRef tile, const IntrinsicName& intrinsic) {
  record(*state_, kAnnotateInit, tile, intrinsic);
}

void Schedule::unannotate(TileRef tile) { record(*state_, kUnannotate, tile); }

void Schedule::tensorize(TileRef tile, const IntrinsicName& intrinsic) {
  record(*state_, kTensorize, tile, intrinsic);
}

}  // namespace tilewright
