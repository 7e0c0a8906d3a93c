#include "ir/program.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ir/block_lookups.h"
#include "support/overloaded.h"

namespace tilewright {

std::string_view to_string(Scope scope) {
  static constexpr std::array kNames{"global", "shared", "register", "cluster"};
  return kNames.at(static_cast<size_t>(scope));
}

std::string_view to_string(Unit unit) {
  static constexpr std::array kNames{"grid", "cluster", "warpgroup", "warp", "thread"};
  return kNames.at(static_cast<size_t>(unit));
}

std::string_view to_string(Eviction eviction) {
  static constexpr std::array kNames{"evict_normal", "evict_first", "evict_last"};
  return kNames.at(static_cast<size_t>(eviction));
}

int64_t threads_in(Unit unit) {
  ensure(is_within_cta(unit), "only a part of a CTA has a fixed number of threads");
  if (unit == Unit::kWarpgroup) return kWarpgroupThreads;
  return unit == Unit::kWarp ? kWarpThreads : 1;
}

std::vector<Index> Buffer::declared_shape() const {
  std::vector<Index> declared = shape;
  if (role != BufferRole::kTemporary && is_packed(coding)) declared.back() *= 2;
  return declared;
}

BufferId Program::add(Buffer buffer) {
  buffers.push_back(std::make_shared<const Buffer>(std::move(buffer)));
  return static_cast<BufferId>(buffers.size() - 1);
}

void Program::replace(BufferId id, Buffer buffer) {
  buffers.at(static_cast<size_t>(id)) = std::make_shared<const Buffer>(std::move(buffer));
}

std::vector<BufferId> Program::with_role(BufferRole role) const {
  std::vector<BufferId> ids;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i]->role == role) ids.push_back(static_cast<BufferId>(i));
  }
  return ids;
}

Expr Program::load(Access access) const {
  const DType type = buffer(access.buffer).type;
  return Expr::load(type, std::move(access));
}

BodySummary summarize(const Body& body) {
  BodySummary all;
  const auto add_level = [&](const BodySummary& inner) {
    all.buffers |= inner.buffers;
    all.depth = std::max(all.depth, inner.depth + 1);
  };
  const auto add_access = [&](const Access& access, const Guard& /*guard*/) {
    all.buffers.set(static_cast<size_t>(access.buffer) % all.buffers.size());
  };
  for (const Stmt& stmt : body) {
    match(
        stmt, [&](const LoopPtr& loop) { add_level(loop->summary); },
        [&](const TilePtr& tile) { add_level(summarize(tile->body)); },
        [&](const BlockPtr& block) {
          add_access(block->target, {});
          for_each_load(block->value, add_access);
          for_each_lookup(*block,
                          [&](const Lookup& lookup) { add_access({table_of(lookup)}, {}); });
        });
  }
  return all;
}

Stmt make_stmt(Loop loop) {
  loop.summary = summarize(loop.body);
  return std::make_shared<const Loop>(std::move(loop));
}

Stmt make_nest(Block block) {
  std::vector<Loop> loops;
  for (Iterator& iterator : block.iterators) {
    loops.push_back(
        {fresh_node_id(), Var::below(iterator.var.name(), iterator.extent), iterator.extent});
    iterator.binding = loops.back().var;
  }
  Stmt nest = make_stmt(std::move(block));
  for (; !loops.empty(); loops.pop_back()) {
    loops.back().body = {nest};
    nest = make_stmt(std::move(loops.back()));
  }
  return nest;
}

Scalar identity_of(Op combine, DType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (combine == Op::kAdd) return Scalar::of(type, 0);
  return Scalar::of(type, combine == Op::kMin ? kInfinity : -kInfinity);
}

}  // namespace tilewright
