#include "ir/tree.h"

#include <algorithm>
#include <type_traits>

#include "ir/block_lookups.h"
#include "support/overloaded.h"

namespace tilewright {
namespace {

void walk_under(const Stmt& stmt, Position& position,
                const std::function<void(const Stmt&, const Position&)>& visit) {
  visit(stmt, position);
  const auto* loop = std::get_if<LoopPtr>(&stmt);
  const auto* tile = std::get_if<TilePtr>(&stmt);
  if (loop != nullptr) position.loops.push_back(*loop);
  if (tile != nullptr) position.tile = *tile;
  for (const Stmt& child : children_of(stmt)) walk_under(child, position, visit);
  if (loop != nullptr) position.loops.pop_back();
  if (tile != nullptr) position.tile = nullptr;
}

BlockSite site_at(size_t nest, const std::vector<const Stmt*>& path, const BlockPtr& block) {
  BlockSite site{{nest}, block};
  site.loops.reserve(path.size());
  for (const Stmt* outer : path) {
    if (const auto* loop = std::get_if<LoopPtr>(outer)) site.loops.push_back(*loop);
    if (const auto* tile = std::get_if<TilePtr>(outer)) site.tile = *tile;
  }
  return site;
}

/// `path` holds the statements around `stmt`, outermost first. With `used`, only its users count.
void collect_blocks(const Stmt& stmt, size_t nest, std::optional<BufferId> used,
                    std::vector<const Stmt*>& path, std::vector<BlockSite>& sites) {
  if (const auto* block = std::get_if<BlockPtr>(&stmt)) {
    if (!used || (*block)->target.buffer == used || reads(**block, *used)) {
      sites.push_back(site_at(nest, path, *block));
    }
    return;
  }
  const auto* loop = std::get_if<LoopPtr>(&stmt);
  if (used && loop != nullptr && !(*loop)->summary.may_use(*used)) return;
  path.push_back(&stmt);
  for (const Stmt& child : children_of(stmt)) collect_blocks(child, nest, used, path, sites);
  path.pop_back();
}

std::vector<BlockSite> collect_blocks(const Program& program, size_t first, size_t end,
                                      std::optional<BufferId> used = std::nullopt) {
  std::vector<BlockSite> sites;
  std::vector<const Stmt*> path;
  for (size_t nest = first; nest < end; ++nest) {
    collect_blocks(program.body.at(nest), nest, used, path, sites);
  }
  return sites;
}

bool loads_from(const Expr& value, BufferId buffer) {
  if (const auto* load = value.as<Access>()) return load->buffer == buffer;
  if (const auto* where = value.as<Where>()) {
    return loads_from(where->inside, buffer) || loads_from(where->outside, buffer);
  }
  const auto* apply = value.as<Apply>();
  return apply != nullptr && std::ranges::any_of(apply->operands, [&](const Expr& operand) {
           return loads_from(operand, buffer);
         });
}

/// The statements from a child of `body` down to `id`, innermost first.
bool find_path(const Body& body, NodeId id, std::vector<const Stmt*>& path) {
  for (const Stmt& stmt : body) {
    const bool leads_to_it = match(
        stmt, [&](const BlockPtr& block) { return block->id == id; },
        [&](const auto& parent) { return parent->id == id || find_path(parent->body, id, path); });
    if (leads_to_it) {
      path.push_back(&stmt);
      return true;
    }
  }
  return false;
}

Stmt with_children(const Stmt& stmt, Body children) {
  return match(
      stmt, [&](const BlockPtr&) { return stmt; },
      [&](const auto& parent) {
        auto copy = *parent;
        copy.body = std::move(children);
        return make_stmt(std::move(copy));
      });
}

/// A lower bound of `condition` that uses the dynamic extents of `loops`, which ranges forget.
Index at_last_iterations(Index condition, const std::vector<LoopPtr>& loops) {
  for (const LoopPtr& loop : loops) {
    if (loop->extent.as_constant()) continue;
    const bool falls = std::ranges::all_of(condition.terms(), [&](const Term& term) {
      if (!term.mentions([&](const Var& var) { return var == loop->var; })) return true;
      return term.var() && term.scale < 0 && term.extent == Term::kUnbounded;
    });
    if (falls) condition = Substitution(loop->var, loop->extent - 1)(condition);
  }
  return condition;
}

}  // namespace

NodeId id_of(const Stmt& stmt) {
  return match(stmt, [](const auto& node) { return node->id; });
}

const Body& children_of(const Stmt& stmt) {
  static const Body kNone;
  return match(
      stmt, [](const BlockPtr&) -> const Body& { return kNone; },
      [](const auto& parent) -> const Body& { return parent->body; });
}

bool contains(const Stmt& stmt, NodeId id) {
  return id_of(stmt) == id || std::ranges::any_of(children_of(stmt), [&](const Stmt& child) {
           return contains(child, id);
         });
}

bool Position::is_under(NodeId loop) const {
  return std::ranges::find(loops, loop, &Loop::id) != loops.end();
}

std::vector<LoopPtr> Position::loops_inside(NodeId loop) const {
  const auto found = std::ranges::find(loops, loop, &Loop::id);
  ensure(found != loops.end(), "the loop is around the statement");
  return {found + 1, loops.end()};
}

void walk(const Program& program, const std::function<void(const Stmt&, const Position&)>& visit) {
  for (size_t nest = 0; nest < program.body.size(); ++nest) walk_nest(program, nest, visit);
}

void walk_nest(const Program& program, size_t nest,
               const std::function<void(const Stmt&, const Position&)>& visit) {
  Position position{nest};
  walk_under(program.body.at(nest), position, visit);
}

std::vector<BlockSite> blocks_of(const Program& program) {
  return collect_blocks(program, 0, program.body.size());
}

std::vector<BlockSite> users_of(const Program& program, BufferId buffer) {
  return collect_blocks(program, 0, program.body.size(), buffer);
}

std::vector<BlockSite> blocks_in_nest(const Program& program, size_t nest) {
  return blocks_in_nests(program, nest, nest);
}

std::vector<BlockSite> blocks_in_nests(const Program& program, size_t first, size_t last) {
  return collect_blocks(program, first, last + 1);
}

std::vector<BlockSite> blocks_under(const Program& program, NodeId loop) {
  std::vector<const Stmt*> path;
  if (!find_path(program.body, loop, path)) return {};
  std::vector<BlockSite> sites = blocks_in_nest(program, path.back() - program.body.data());
  std::erase_if(sites, [&](const BlockSite& site) { return !site.is_under(loop); });
  return sites;
}

template <typename Node>
Site<Node> locate(const Program& program, NodeId id) {
  constexpr const char* kKind =
      std::is_same_v<Node, Loop> ? "loop" : (std::is_same_v<Node, Block> ? "block" : "tile");
  std::vector<const Stmt*> path;
  if (!find_path(program.body, id, path)) refuse("an earlier step has removed that {}", kKind);
  const auto* node = std::get_if<std::shared_ptr<const Node>>(path.front());
  if (node == nullptr) refuse("the handle names no {}", kKind);

  Site<Node> site{{static_cast<size_t>(path.back() - program.body.data())}, *node};
  site.loops.reserve(path.size());
  for (; path.size() > 1; path.pop_back()) {
    if (const auto* loop = std::get_if<LoopPtr>(path.back())) site.loops.push_back(*loop);
    if (const auto* tile = std::get_if<TilePtr>(path.back())) site.tile = *tile;
  }
  return site;
}

template BlockSite locate(const Program&, NodeId);
template LoopSite locate(const Program&, NodeId);
template TileSite locate(const Program&, NodeId);

void replace(Program& program, NodeId id, const Body& replacement) {
  std::vector<const Stmt*> path;
  ensure(find_path(program.body, id, path), "the replaced statement exists");
  Body current = replacement;
  for (size_t i = 0; i < path.size(); ++i) {
    const bool at_top = i + 1 == path.size();
    const Body& siblings = at_top ? program.body : children_of(*path[i + 1]);
    const auto place = siblings.begin() + (path[i] - siblings.data());
    current.insert(current.begin(), siblings.begin(), place);
    current.insert(current.end(), place + 1, siblings.end());
    if (!at_top && !current.empty()) current = {with_children(*path[i + 1], std::move(current))};
  }
  program.body = std::move(current);
}

Body wrap(std::vector<Loop> loops, Body body) {
  for (; !loops.empty(); loops.pop_back()) {
    loops.back().body = std::move(body);
    body = {make_stmt(std::move(loops.back()))};
  }
  return body;
}

Body substitute(const Body& body, const Substitution& substitution) {
  Body result;
  for (const Stmt& stmt : body) {
    result.push_back(match(
        stmt,
        [&](const BlockPtr& block) {
          Block copy = *block;
          for (Iterator& iterator : copy.iterators) {
            iterator.binding = substitution(iterator.binding);
          }
          return make_stmt(std::move(copy));
        },
        [&](const LoopPtr& loop) {
          return make_stmt(Loop{loop->id, loop->var, loop->extent, loop->mode,
                                loop->guard.substituted(substitution),
                                substitute(loop->body, substitution)});
        },
        [&](const TilePtr& tile) {
          return with_children(stmt, substitute(tile->body, substitution));
        }));
  }
  return result;
}

Substitution bindings_of(const Block& block) {
  Substitution bindings;
  for (const Iterator& iterator : block.iterators) bindings.set(iterator.var, iterator.binding);
  return bindings;
}

Guard run_condition(const BlockSite& block) {
  Guard all = block->guard.substituted(bindings_of(*block));
  for (const Iterator& iterator : block->iterators) {
    all.require_within(iterator.binding, iterator.extent);
  }
  Guard open;
  for (const Index& condition : all.conditions()) {
    if (at_last_iterations(condition, block.loops).range().min < 0) open.require(condition);
  }
  return open;
}

bool reads(const Block& block, BufferId buffer) {
  if (loads_from(block.value, buffer)) return true;
  bool is_table = false;
  for_each_lookup(block, [&](const Lookup& lookup) { is_table |= table_of(lookup) == buffer; });
  return is_table;
}

std::vector<Access> loads_of(const Block& block) {
  std::vector<Access> loads;
  for_each_load(block.value, [&](const Access& load, const Guard&) { loads.push_back(load); });
  return loads;
}

std::function<bool(const Var&)> is_index_of(const std::vector<LoopPtr>& loops) {
  return
      [&loops](const Var& var) { return std::ranges::find(loops, var, &Loop::var) != loops.end(); };
}

Substitution only_steps(const std::vector<LoopPtr>& loops) {
  Substitution steps;
  for (const LoopPtr& loop : loops) {
    if (loop->extent == 1) steps.set(loop->var, 0);
  }
  return steps;
}

}  // namespace tilewright
