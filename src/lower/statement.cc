#include "lower/statement.h"

#include <algorithm>

namespace tilewright::lowering {
namespace {

bool is_plain_loop(const Node& node) {
  return node.mode<Serial>() != nullptr || node.mode<Unrolled>() != nullptr ||
         node.mode<Vectorized>() != nullptr;
}

bool is_statement(const Node& node) {
  return node.is_leaf() ||
         (is_plain_loop(node) && node.body.size() == 1 && is_statement(node.body[0]));
}

void collect_statements(Nodes& nodes, int64_t team, const Guard& around,
                        std::vector<Statement>& found) {
  for (Node& node : nodes) {
    if (is_statement(node)) {
      found.emplace_back(node, team, around);
    } else if (const auto* inner = node.as<Team>()) {
      collect_statements(node.body, inner->threads, Guard(around).require_all(inner->guard), found);
    } else {
      collect_statements(node.body, team, around, found);
    }
  }
}

/// The digit `(index / lower) % extent` of a loop, which a digit of the thread takes over.
struct Takeover {
  int64_t lower = 1;
  int64_t extent = 1;
  int64_t thread_lower = 1;
};

/// Where the coordinates that a loop steps through overlap the layout's thread digits, lowest
/// first.
std::vector<Takeover> takeovers_of(const For& loop, const Access& access,
                                   const RegisterLayout& layout) {
  std::vector<Takeover> takeovers;
  for (const RegisterLayout::Digit& part : layout.thread_digits()) {
    for (const Term& term : access.indices[part.axis].terms()) {
      if (term.var() != loop.var || term.scale <= 0 || term.extent != Term::kUnbounded ||
          term.lower != 1) {
        continue;
      }
      const int64_t end = term.scale * loop.var.range().count();
      const int64_t low = std::max(term.scale, part.lower);
      const int64_t high = std::min(end, part.lower * part.extent);
      if (low < high && low % term.scale == 0 && low % part.lower == 0 && high % low == 0 &&
          end % high == 0) {
        takeovers.push_back({low / term.scale, high / low, part.step * (low / part.lower)});
      }
    }
  }
  std::ranges::sort(takeovers, {}, &Takeover::lower);
  return takeovers;
}

}  // namespace

Statement::Statement(Node& root, int64_t team, Guard around)
    : root_(&root), team_(team), runners_(std::move(around)) {
  const auto* issue = leaf().as<Issue>();
  if (issue == nullptr) return;
  const int64_t issuers = threads_in(issue->intrinsic->issuer);
  if (issuers > team) {
    refuse("{} is issued by {} threads, but stands in a loop that is bound to {}",
           to_string(issue->intrinsic->name), issuers, team);
  }
  busy_.push_back({1, issuers});
}

Node& Statement::leaf() const {
  Node* node = root_;
  while (!node->is_leaf()) node = node->body.data();
  return *node;
}

bool Statement::distribute(const Access& access, const RegisterLayout& layout, const Var& thread) {
  if (leaf().as<Assign>() == nullptr) return false;
  for (Node* node = root_; !node->is_leaf(); node = node->body.data()) {
    if (distribute_loop(*node, access, layout, thread)) return true;
  }
  return false;
}

bool Statement::distribute_loop(Node& node, const Access& access, const RegisterLayout& layout,
                                const Var& thread) {
  const For loop = *node.as<For>();
  const std::vector<Takeover> takeovers = takeovers_of(loop, access, layout);
  const auto follows_loop = [&](const Index& index) { return index.mentions(loop.var); };
  // The iterations of a reducing loop depend on one another.
  const bool is_spatial = std::ranges::any_of(leaf().as<Assign>()->target.indices, follows_loop);
  if (takeovers.empty() || !is_spatial || !loop.extent.as_constant()) return false;

  const bool is_innermost = node.body[0].is_leaf();
  Nodes body = std::move(node.body);
  Index value;
  int64_t covered = 1;
  const auto keep_up_to = [&](int64_t lower) {
    if (lower == covered) return;
    const Var part = Var::below(loop.var.name(), lower / covered);
    For rest{part, lower / covered, Unrolled{}};
    if (is_innermost && covered == 1) rest.mode = Vectorized{};
    value += part * covered;
    body = {{std::move(rest), std::move(body)}};
  };
  for (const Takeover& takeover : takeovers) {
    if (takeover.lower % covered != 0 || takeover.thread_lower * takeover.extent > team_) {
      refuse("the threads that run loop {} do not hold the registers that it steps through",
             loop.var.name());
    }
    keep_up_to(takeover.lower);
    value += digit(thread, takeover.thread_lower, takeover.extent) * takeover.lower;
    covered = takeover.lower * takeover.extent;
    busy_.push_back({takeover.thread_lower, takeover.extent});
  }
  keep_up_to(loop.var.range().count());
  substitute(body, {loop.var, value});
  node = std::move(body.front());
  return true;
}

void Statement::elect(const Var& thread) {
  std::ranges::sort(busy_, {}, &ThreadDigit::lower);
  Guard elected;
  int64_t covered = 1;
  for (const ThreadDigit& part : busy_) {
    if (part.lower % covered != 0) refuse("two loops of a block need the same threads");
    elected.require_less(digit(thread, covered, part.lower / covered), 1);
    covered = part.lower * part.extent;
  }
  elected.require_all(among_first(thread % team_, covered));
  runners_.require_all(elected);
  *root_ = std::move(when(elected, {std::move(*root_)}).front());
}

std::vector<Statement> statements_of(Role& role) {
  std::vector<Statement> statements;
  collect_statements(role.body, role.threads, {}, statements);
  return statements;
}

}  // namespace tilewright::lowering
