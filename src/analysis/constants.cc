#include "analysis/constants.h"

#include <algorithm>
#include <numeric>

#include "ir/value_range.h"

namespace tilewright {
namespace {

bool is_ranged_size(const Program& program, const Var& var) {
  return std::ranges::count(program.sizes, var) != 0;
}

void add_parts(const Expr& value, std::vector<Expr>& parts) {
  parts.push_back(value);
  if (const auto* apply = value.as<Apply>()) {
    for (const Expr& operand : apply->operands) add_parts(operand, parts);
  }
}

int64_t run_in(const Index& index, const Var& var) {
  int64_t run = 0;
  for (const Term& term : index.terms()) {
    if (const Lookup* lookup = term.lookup()) {
      for (const Index& inner : lookup->indices) run = std::gcd(run, run_in(inner, var));
    } else if (const Index* sum = term.sum()) {
      run = std::gcd(run, run_in(*sum, var));
    } else if (term.var() == var) {
      run = std::gcd(run, term.lower);
    }
  }
  return run;
}

}  // namespace

bool is_constant(const Program& program, const Expr& value) {
  bool holds = !mentions(value, [&](const Var& var) { return is_ranged_size(program, var); });
  const auto note = [&](BufferId id) { holds = holds && program.buffer(id).is_constant; };
  for_each_load(value, [&](const Access& load, const Guard&) { note(load.buffer); });
  for_each_lookup(value, [&](const Lookup& lookup) { note(table_of(lookup)); });
  return holds;
}

bool is_constant(const Program& program, const Block& block) {
  const auto is_fixed = [](const Iterator& it) { return it.extent.as_constant().has_value(); };
  const Expr guarded = Expr::where(block.guard, block.value, block.value);
  return is_constant(program, guarded) && std::ranges::all_of(block.iterators, is_fixed);
}

bool follows_from_constants(const Program& program, BufferId buffer) {
  if (program.buffer(buffer).is_constant) return true;
  if (std::ranges::none_of(program.buffers, &Buffer::is_constant)) return false;
  Program assumed = program;
  for (const BlockSite& block : blocks_of(program)) {
    const bool follows = is_constant(assumed, *block);
    if (block->target.buffer == buffer) return follows;
    if (!follows) continue;
    Buffer result = program.buffer(block->target.buffer);
    result.is_constant = true;
    assumed.replace(block->target.buffer, std::move(result));
  }
  return false;
}

bool prepares(const Program& program, size_t nest) {
  const auto is_prepared = [](const std::shared_ptr<const Buffer>& buffer) {
    return buffer->is_constant && buffer->role != BufferRole::kInput;
  };
  return std::ranges::any_of(program.buffers, is_prepared) &&
         std::ranges::any_of(blocks_in_nest(program, nest), [&](const BlockSite& block) {
           return program.buffer(block->target.buffer).is_constant;
         });
}

std::vector<Expr> parts_of(const Expr& value) {
  std::vector<Expr> parts;
  add_parts(value, parts);
  return parts;
}

int64_t run_of(const Expr& value, const Var& var) {
  int64_t run = 0;
  for_each_index(value, [&](const Index& index) { run = std::gcd(run, run_in(index, var)); });
  return run;
}

DType narrowest_holder(const Expr& value) {
  if (value.type() != i32) return value.type();
  const Interval range = whole_range(value).value();
  if (holds_exactly(u8, range)) return u8;
  return holds_exactly(i8, range) ? i8 : i32;
}

}  // namespace tilewright
