#include "lower/nest.h"

#include <algorithm>
#include <iterator>

#include "support/overloaded.h"

namespace tilewright::lowering {

bool Node::is_leaf() const {
  return as<Assign>() != nullptr || as<Move>() != nullptr || as<Issue>() != nullptr;
}

bool Node::repeats() const {
  return as<For>() != nullptr && mode<Bound>() == nullptr && mode<Multicast>() == nullptr;
}

Nodes when(Guard guard, Nodes body) {
  if (guard.empty()) return body;
  Nodes guarded;
  guarded.push_back({When{std::move(guard)}, std::move(body)});
  return guarded;
}

void append(Nodes& nodes, Nodes more) { std::ranges::move(more, std::back_inserter(nodes)); }

void for_each_node(Nodes& nodes, const std::function<void(Node&)>& visit) {
  for (Node& node : nodes) {
    visit(node);
    for_each_node(node.body, visit);
  }
}

bool any_node(const Node& node, const std::function<bool(const Node&)>& test) {
  return test(node) ||
         std::ranges::any_of(node.body, [&](const Node& child) { return any_node(child, test); });
}

void rewrite_nodes(Nodes& nodes, const std::function<Nodes(Node)>& rewrite) {
  Nodes rewritten;
  for (Node& node : nodes) {
    rewrite_nodes(node.body, rewrite);
    append(rewritten, rewrite(std::move(node)));
  }
  nodes = std::move(rewritten);
}

void replace_nodes(Nodes& nodes, const std::function<bool(const Node&)>& test,
                   const std::function<Nodes(Node)>& replace) {
  rewrite_nodes(nodes, [&](Node node) {
    if (test(node)) return replace(std::move(node));
    Nodes kept;
    kept.push_back(std::move(node));
    return kept;
  });
}

bool declares(const Nodes& nodes, BufferId id) {
  return std::ranges::any_of(nodes, [&](const Node& node) {
    return node.as<Declare>() != nullptr && node.as<Declare>()->buffer == id;
  });
}

bool is_spatial(const For& loop, const Assign& assign) {
  return std::ranges::any_of(assign.target.indices,
                             [&](const Index& index) { return index.mentions(loop.var); });
}

bool issues(const Node& node, Completion completion) {
  const auto* issue = node.as<Issue>();
  return issue != nullptr && issue->intrinsic->completion == completion;
}

bool issues_any(const Node& node, Completion completion) {
  return any_node(node, [&](const Node& part) { return issues(part, completion); });
}

bool issues_only(const Node& node, Completion completion) {
  const auto is_other = [&](const Node& part) {
    return part.is_leaf() && !issues(part, completion);
  };
  return any_node(node, &Node::is_leaf) && !any_node(node, is_other);
}

std::vector<Access> accesses_of(const Node& node) {
  std::vector<Access> accesses;
  match(
      node.kind,
      [&](const Assign& assign) {
        accesses.push_back(assign.target);
        for_each_load(assign.value,
                      [&](const Access& load, const Guard&) { accesses.push_back(load); });
      },
      [&](const Move& move) { accesses = {move.to, move.from}; },
      [&](const Issue& issue) {
        for (const TileOperand& operand : issue.operands) accesses.push_back(operand.access);
      },
      [](const auto&) {});
  return accesses;
}

void rewrite_accesses(Node& node, const std::function<Access(const Access&)>& rewrite) {
  match(
      node.kind,
      [&](Assign& assign) {
        assign.target = rewrite(assign.target);
        assign.value = replace_loads(assign.value, [&](const Expr& load) {
          return Expr::load(load.type(), rewrite(*load.as<Access>()));
        });
      },
      [&](Move& move) { move = {rewrite(move.to), rewrite(move.from), move.count}; },
      [&](Issue& issue) {
        for (TileOperand& operand : issue.operands) operand.access = rewrite(operand.access);
      },
      [](auto&) {});
}

void substitute(Nodes& nodes, const Substitution& substitution) {
  const auto in_access = [&](const Access& access) {
    return Access{access.buffer, substitution(access.indices)};
  };
  for_each_node(nodes, [&](Node& node) {
    match(
        node.kind, [&](When& branch) { branch.guard = branch.guard.substituted(substitution); },
        [&](Assign& assign) {
          assign = {assign.guard.substituted(substitution), in_access(assign.target),
                    tilewright::substitute(assign.value, substitution), assign.combine};
        },
        [&](Issue& issue) {
          for (TileOperand& operand : issue.operands) {
            operand.access = in_access(operand.access);
            operand.predicate = operand.predicate.substituted(substitution);
          }
        },
        [&](auto&) { rewrite_accesses(node, in_access); });
  });
}

void drop_unit_loops(Nodes& nodes) {
  Substitution zeros;
  const auto fix = [&](const Var& var) {
    if (var.range().count() == 1 && zeros.find(var) == nullptr) zeros.set(var, 0);
  };
  rewrite_nodes(nodes, [&](Node node) -> Nodes {
    if (const auto* issue = node.as<Issue>()) {
      for (const TileOperand& operand : issue->operands) {
        std::ranges::for_each(operand.coordinates, fix);
      }
    } else if (const auto* loop = node.as<For>(); loop != nullptr && loop->extent == 1) {
      fix(loop->var);
      const bool matters = node.mode<Bound>() != nullptr || node.mode<Distributed>() != nullptr ||
                           node.mode<Pipelined>() != nullptr;
      if (!matters) return std::move(node.body);
    }
    return {std::move(node)};
  });
  substitute(nodes, zeros);
}

kir::For counted_loop(const kir::Variable& index, const kir::Expr& begin, const kir::Expr& end,
                      const kir::Expr& step, kir::Body body) {
  const auto fitted = [&](const kir::Expr& value) { return kir::resize(index->type, value); };
  return {index, fitted(begin), fitted(end), fitted(step), /*unrolled=*/false, std::move(body)};
}

void extend(kir::Body& body, kir::Body more) { std::ranges::move(more, std::back_inserter(body)); }

kir::Body only_if(const kir::Expr& condition, kir::Body body) {
  if (const auto known = condition.as_int()) return *known != 0 ? std::move(body) : kir::Body{};
  return {{kir::If{condition, std::move(body)}}};
}

}  // namespace tilewright::lowering
