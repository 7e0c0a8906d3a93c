#include "analysis/lookups.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/masks.h"
#include "ir/block_lookups.h"
#include "ir/value_range.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

/// The element as a lookup that compares with every value of `other` as the element itself does.
std::optional<Index> as_bound_of(const Program& program, const Expr& element, const Index& other,
                                 const std::function<bool(BufferId)>& may_be_table) {
  const auto* cast = element.as<Apply>();
  const bool is_cast = cast != nullptr && cast->op == Op::kCast;
  const auto* load = (is_cast ? cast->operands[0] : element).as<Access>();
  if (load == nullptr || other.as_constant() || !may_be_table(load->buffer)) return std::nullopt;
  const Buffer& table = program.buffer(load->buffer);
  if (is_float(table.type) || table.type == DType::kBool) return std::nullopt;
  const Interval held = range_of(table.type == i64 ? i32 : table.type);
  return look_up({static_cast<int>(load->buffer), table.name, load->indices},
                 {std::clamp(other.range().min - 1, held.min, held.max),
                  std::clamp(other.range().max + 1, held.min, held.max)});
}

double most_values(const Index& index) {
  double values = 1;
  for (const Term& term : index.terms()) {
    double sources = term.sum() != nullptr ? most_values(*term.sum())
                                           : static_cast<double>(term.source->range.count());
    if (const Lookup* lookup = term.lookup()) {
      sources = 1;
      for (const Index& inner : lookup->indices) sources *= most_values(inner);
    }
    values *= std::min(sources, static_cast<double>(term.digit_range().count()));
  }
  return values;
}

}  // namespace

bool has_lookup(const Guard& guard) {
  return std::ranges::any_of(guard.conditions(), [](const Index& c) { return has_lookup(c); });
}

bool has_lookup(const Expr& value) {
  bool found = false;
  for_each_index(value, [&](const Index& index) { found = found || has_lookup(index); });
  return found;
}

std::set<BufferId> tables_of(const Block& block) {
  std::set<BufferId> tables;
  for_each_lookup(block, [&](const Lookup& lookup) { tables.insert(table_of(lookup)); });
  return tables;
}

bool is_table(const Program& program, BufferId buffer) {
  return !is_float(program.buffer(buffer).type) &&
         std::ranges::any_of(readers_of(program, buffer), [&](const BlockSite& reader) {
           return tables_of(*reader).contains(buffer);
         });
}

void require_no_table(const Program& program, BufferId buffer) {
  if (!is_table(program, buffer)) return;
  refuse("indices are taken from {}, so an earlier kernel must store it whole",
         program.buffer(buffer).name);
}

void for_each_whole_lookup(const Index& index, const std::function<void(const Index&)>& visit) {
  for (const Term& term : index.terms()) {
    if (const Index* sum = term.sum()) for_each_whole_lookup(*sum, visit);
    if (const Lookup* lookup = term.lookup()) {
      for (const Index& inner : lookup->indices) for_each_whole_lookup(inner, visit);
      visit(term.whole());
    }
  }
}

Expr with_bounds_looked_up(const Program& program, const Expr& value,
                           const std::function<bool(BufferId)>& may_be_table) {
  const auto rewritten = [&](const Expr& part) {
    return with_bounds_looked_up(program, part, may_be_table);
  };
  if (const auto* where = value.as<Where>()) {
    return Expr::where(where->guard, rewritten(where->inside), rewritten(where->outside));
  }
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return value;
  std::vector<Expr> operands = map_to_vector(apply->operands, rewritten);
  const bool orders = apply->op == Op::kLess || apply->op == Op::kLessEqual;
  for (size_t side = 0; orders && side < 2; ++side) {
    const std::optional<Index> other = as_index(operands[1 - side]);
    if (!other) continue;
    if (const auto bound = as_bound_of(program, operands[side], *other, may_be_table)) {
      operands[side] = Expr::index(*bound);
    }
  }
  return with_operands(value, std::move(operands));
}

int64_t steady_run(const Expr& value, const Var& var, int64_t extent) {
  std::vector<Index> moving;
  for_each_index(value, [&](const Index& index) {
    for_each_whole_lookup(index, [&](const Index& lookup) {
      if (lookup.mentions(var)) moving.push_back(lookup);
    });
  });
  if (moving.empty()) return extent;
  for (int64_t run = extent; run > 1; --run) {
    if (extent % run != 0) continue;
    const Var within = Var::below("within", run);
    const Var runs = Var::below("runs", ceil_div(var.range().count(), run));
    const Substitution in_runs(var, (runs * run) + within);
    const auto changes = [&](const Index& lookup) { return in_runs(lookup).mentions(within); };
    if (std::ranges::none_of(moving, changes)) return run;
  }
  return 1;
}

Index at_full_lengths(const Index& condition) {
  std::vector<Term> lengths = condition.terms();
  std::erase_if(lengths, [](const Term& term) { return term.lookup() == nullptr; });
  const Index data(std::move(lengths));
  return condition - data + data.range().max;
}

std::optional<double> most_gathered(const Program& program, const Access& load) {
  if (!has_lookup(program.load(load))) return std::nullopt;
  double elements = 1;
  for (size_t axis = 0; axis < load.indices.size(); ++axis) {
    elements *= std::min(most_values(load.indices[axis]),
                         static_cast<double>(program.buffer(load.buffer).shape[axis].range().max));
  }
  return elements;
}

}  // namespace tilewright
