#include "search/check/statements.h"

#include <algorithm>
#include <numeric>

#include "analysis/program_facts.h"
#include "ir/evaluate.h"
#include "ir/tree.h"

namespace tilewright {
namespace {

/// Whether a step of the period in `var` changes nothing in an expression's own indices and guards.
bool is_periodic_in(const Expr& part, const Var& var,
                    const std::vector<std::vector<bool>>& periodic) {
  if (const auto* index = part.as<Index>()) return !index->mentions(var);
  const auto is_var = [&](const Var& other) { return other == var; };
  if (const auto* where = part.as<Where>()) return !where->guard.mentions(is_var);
  const auto* access = part.as<Access>();
  for (size_t axis = 0; access != nullptr && axis < access->indices.size(); ++axis) {
    for (const Term& term : access->indices[axis].terms()) {
      const bool is_multiple = term.var() && term.lower == 1 && term.extent == Term::kUnbounded;
      const bool repeats = is_multiple && periodic[Statements::at(access->buffer)][axis];
      if (term.mentions(is_var) && !repeats) return false;
    }
  }
  return true;
}

}  // namespace

void for_each_part(const Expr& expr, const std::function<void(const Expr&)>& visit) {
  visit(expr);
  if (const auto* where = expr.as<Where>()) {
    for_each_part(where->inside, visit);
    for_each_part(where->outside, visit);
  } else if (const auto* apply = expr.as<Apply>()) {
    for (const Expr& operand : apply->operands) for_each_part(operand, visit);
  }
}

Statements::Statements(Program program, std::span<const int64_t> sizes)
    : program_(std::move(program)),
      sizes_(sizes.begin(), sizes.end()),
      definitions_(program_.buffers.size()) {
  for (size_t i = 0; i < program_.buffers.size(); ++i) {
    shapes_.push_back(shape_of(program_, static_cast<BufferId>(i), sizes));
  }
  for (const BlockSite& block : blocks_of(program_)) {
    definitions_[at(block->target.buffer)] = blocks_.emplace_back(block.node).get();
  }
}

const Block* Statements::elementwise(BufferId buffer) const {
  const Block* block = definitions_[at(buffer)];
  return block != nullptr && !block->combine ? block : nullptr;
}

int64_t Statements::elements(BufferId buffer) const {
  return std::accumulate(shape(buffer).begin(), shape(buffer).end(), int64_t{1}, checked_mul);
}

int64_t Statements::extent(const Iterator& iterator) const {
  return value_at(iterator.extent, program_, sizes_);
}

int64_t Statements::terms(const Block& block) const {
  int64_t count = 1;
  for (const Iterator& iterator : block.iterators) count *= iterator.reduces ? extent(iterator) : 1;
  return count;
}

bool Statements::gathers_terms(const Block& block) const {
  std::vector<std::pair<const Block*, Var>> moving;
  for (const Iterator& iterator : block.iterators) {
    if (iterator.reduces) moving.emplace_back(&block, iterator.var);
  }
  bool gathers = false;
  for (size_t next = 0; next < moving.size(); ++next) {
    const Expr& value = moving[next].first->value;
    const Var var = moving[next].second;
    const auto moves = [&](const Index& index) { return index.mentions(var); };
    for_each_lookup(value, [&](const Lookup& lookup) {
      gathers |= std::ranges::any_of(lookup.indices, moves);
    });
    for_each_load(value, [&](const Access& load, const Guard&) {
      const Block* let = elementwise(load.buffer);
      for (size_t axis = 0; let != nullptr && axis < load.indices.size(); ++axis) {
        const std::pair along{let, let->iterators[axis].var};
        if (moves(load.indices[axis]) && std::ranges::count(moving, along) == 0) {
          moving.push_back(along);
        }
      }
    });
  }
  return gathers;
}

double Statements::all_terms() const {
  double count = 0;
  for (const BlockPtr& block : blocks_) {
    count +=
        static_cast<double>(elements(block->target.buffer)) * static_cast<double>(terms(*block));
  }
  return count;
}

std::vector<std::vector<bool>> Statements::periodic_axes(int64_t period) const {
  std::vector<std::vector<bool>> periodic(shapes_.size());
  for (const BufferId input : program_.with_role(BufferRole::kInput)) {
    periodic[at(input)].assign(shape(input).size(), elements(input) > period);
  }
  for (const BlockPtr& block : blocks_) {
    for (const Iterator& iterator : block->iterators) {
      if (iterator.reduces) continue;
      bool repeats = true;
      for_each_part(block->value, [&](const Expr& part) {
        repeats = repeats && is_periodic_in(part, iterator.var, periodic);
      });
      periodic[at(block->target.buffer)].push_back(repeats);
    }
  }
  return periodic;
}

}  // namespace tilewright
