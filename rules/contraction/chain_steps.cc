#include "rules/contraction/chain_steps.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/weights.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/contraction/simplify_chain.h"
#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

void keep_chain_in_registers(const ChainForm& form) {
  const Chain chain = form.chain();
  for (const ChainBlock& block : chain.blocks) {
    const Program& program = program_of(form.schedule);
    const BufferId id = block.site->target.buffer;
    if (program.buffer(id).scope == Scope::kRegister) continue;
    std::vector<BlockRef> inside;
    bool is_stored = program.buffer(id).role != BufferRole::kTemporary;
    for (const BlockSite& reader : readers_of(program, id)) {
      if (chain.contains(reader->id)) inside.push_back(handle_of(form.schedule, reader->id));
      is_stored = is_stored || !chain.contains(reader->id);
    }
    if (!is_stored) {
      form.schedule.set_scope(form.handle(block), kResult, Scope::kRegister);
    } else if (!inside.empty() || block.site->combine) {
      form.schedule.cache_write(form.handle(block), Scope::kRegister, inside);
    }
  }
}

/// How many neighbouring values of a row share the products' B, as grouped heads do; 0 if all do.
int64_t sharing_rows(const Chain& chain, size_t row) {
  std::optional<int64_t> shared;
  for (const ChainBlock* product : {&chain.head(), chain.second_product()}) {
    if (product == nullptr) continue;
    const Iterator& iterator = product->site->iterators[product->rows[row]];
    const Expr other = factors_of(*product->site)->at(1 - chain.row_factor(*product));
    if (!mentions(other, iterator.var)) continue;
    shared = std::gcd(shared.value_or(0), divisor_in(other, iterator));
  }
  return shared.value_or(0);
}

/// The rows that only A has, in both products.
std::vector<size_t> own_rows(const Chain& chain) {
  const ChainBlock& head = chain.head();
  const Expr a = factors_of(*head.site)->at(chain.row_factor(head));
  std::vector<size_t> rows;
  for (size_t row = 0; row < head.rows.size(); ++row) {
    if (sharing_rows(chain, row) == 0 && mentions(a, head.site->iterators[head.rows[row]].var)) {
      rows.push_back(row);
    }
  }
  return rows;
}

void split_shared_rows(const ChainForm& form) {
  for (size_t row = form.chain().head().rows.size(); row-- > 0;) {
    const Chain chain = form.chain();
    const int64_t inner = sharing_rows(chain, row);
    if (inner < 2) continue;
    for (const ChainBlock& block : chain.blocks) {
      form.schedule.split_iterator(form.handle(block), static_cast<int64_t>(block.rows[row]),
                                   inner);
    }
  }
}

/// Returns the row that the fused ones have become.
size_t fuse_rows_into_m(const ChainForm& form, const std::vector<size_t>& fused) {
  const Chain chain = form.chain();
  for (const ChainBlock& block : chain.blocks) {
    std::vector<int64_t> together;
    together.reserve(fused.size());
    for (const size_t row : fused) together.push_back(static_cast<int64_t>(block.rows[row]));
    fuse_iterators(form.schedule, form.handle(block), together);
  }
  return fused.back() + 1 - fused.size();
}

/// Returns the block that combines the parts. Its iterators start with the axes of its result.
ChainBlock factor_parts(const ChainForm& form, const ChainBlock& reduction, int64_t length) {
  Schedule& schedule = form.schedule;
  const LoopRef column = own_loops(schedule, form.handle(reduction))[*reduction.column];
  ChainBlock total{site_of(schedule, schedule.rfactor(schedule.split(column, {kRest, length})[0]))};
  const auto axis_of = [&](size_t position) -> size_t {
    const std::vector<Index>& indices = reduction.site->target.indices;
    const Index iterator = reduction.site->iterators[position].var;
    return std::ranges::find(indices, iterator) - indices.begin();
  };
  total.rows = map_to_vector(reduction.rows, axis_of);
  if (reduction.width) total.width = axis_of(*reduction.width);
  return total;
}

MatmulForm form_of(const ChainForm& form, const Chain& chain, const ChainBlock& product, size_t n,
                   size_t k) {
  const size_t a = chain.row_factor(product);
  const std::array<Expr, 2> factors = *factors_of(*product.site);
  return {.schedule = form.schedule,
          .products = {form.handle(product)},
          .axes = {product.rows[form.m], n},
          .k = k,
          .factors = {static_cast<int64_t>(a), static_cast<int64_t>(1 - a)},
          .types = {factors.at(a).type(), factors.at(1 - a).type()}};
}

}  // namespace

Chain ChainForm::chain() const { return chain_of(schedule, head); }

BlockRef ChainForm::handle(const ChainBlock& block) const {
  return handle_of(schedule, block.site->id);
}

std::optional<std::string> why_no_rows(const Chain& chain) {
  const auto is_shared = [&](size_t row) { return sharing_rows(chain, row) > 1; };
  if (own_rows(chain).empty() &&
      std::ranges::none_of(std::views::iota(size_t{0}, chain.head().rows.size()), is_shared)) {
    return "no row of it shares the other operands with its neighbours";
  }
  if (chain.length().range().min < 1) return "its rows may be empty";
  return std::nullopt;
}

std::optional<std::string> why_no_plain_rows(const Chain& chain) {
  if (std::ranges::count_if(chain.head().site->iterators, &Iterator::reduces) != 1) {
    return "its first product sums over several iterators";
  }
  return why_no_rows(chain);
}

int64_t rows_sharing_operands(const Chain& chain) {
  int64_t count = 1;
  for (size_t row = 0; row < chain.head().rows.size(); ++row) {
    const int64_t shared = sharing_rows(chain, row);
    const int64_t extent = chain.head().extent(chain.head().rows[row]).range().max;
    count = checked_mul(count, shared == 0 ? extent : shared);
  }
  return count;
}

ChainForm to_chain_form(Schedule& schedule, BlockRef head) {
  ChainForm form{schedule, head};
  keep_chain_in_registers(form);
  split_shared_rows(form);

  const Chain chain = form.chain();
  const auto extent = [&](size_t row) { return chain.head().extent(chain.head().rows[row]); };
  std::vector<size_t> rows = own_rows(chain);
  if (rows.empty()) refuse("{}", why_no_rows(chain).value_or("the chain has no rows of its own"));
  form.m = std::ranges::max(rows, {},
                            [&](size_t row) { return std::pair(extent(row).range().max, row); });
  // Only the first of fused iterators may be dynamic.
  auto first = rows.end() - 1;
  while (first != rows.begin() && extent(*first).as_constant()) --first;
  rows.erase(rows.begin(), first);
  const auto is_long = [&](size_t row) { return extent(row) != 1; };
  if (std::ranges::count_if(rows, is_long) > 1 &&
      schedule.sample_branch("fused_rows", {"all", "one"}) == 0) {
    form.m = fuse_rows_into_m(form, rows);
  }
  return form;
}

std::vector<ChainBlock> split_columns(ChainForm& form, int64_t length) {
  Schedule& schedule = form.schedule;
  const Program& program = program_of(schedule);
  const size_t column = *form.chain().head().column;
  pad_iterator(schedule, form.head, column, length);
  const Chain whole = form.chain();
  // The parts take the column's place among the head's iterators.
  if (column < whole.head().rows[form.m]) ++form.m;
  std::vector<ChainBlock> combining;
  for (const ChainBlock& block : whole.blocks) {
    if (!block.column) {
      combining.push_back(block);
    } else if (&block == &whole.head() || !block.site->combine) {
      schedule.split_iterator(form.handle(block), static_cast<int64_t>(*block.column), length);
    } else {
      combining.push_back(factor_parts(form, block, length));
    }
  }
  for (const ChainBlock& block : whole.later_blocks()) {
    if (as_weight(block.site->value) && block.column) schedule.compute_inline(form.handle(block));
  }
  rebase_maxima(schedule, form.head);
  const Chain parts = form.chain();
  for (const ChainBlock& block : combining) {
    if (!block.site->combine) continue;
    const BlockSite source = producers_of(program, *locate<Block>(program, block.site->id)).back();
    if (source->combine && !parts.contains(source->id)) {
      refuse("the parts of {} need the maximum of the whole row", block.site->name);
    }
    // The repair of a part joins the sum over the parts.
    if (!source->combine) schedule.compute_inline(handle_of(schedule, source->id));
  }
  keep_chain_in_registers(form);
  return combining;
}

MatmulForm first_product(const ChainForm& form) {
  const Chain chain = form.chain();
  return form_of(form, chain, chain.head(), *chain.head().column, best_k(*chain.head().site));
}

std::optional<MatmulForm> second_product(const ChainForm& form) {
  const Chain chain = form.chain();
  const ChainBlock* product = chain.second_product();
  if (product == nullptr) return std::nullopt;
  return form_of(form, chain, *product, *product->width, *product->column);
}

std::optional<TiledBlock> tile_store(const ChainForm& form, bool has_whole_rows) {
  const Chain chain = form.chain();
  const bool has_width = chain.second_product() != nullptr;
  for (const ChainBlock& block : std::views::reverse(chain.blocks)) {
    const std::optional<size_t> along = has_width || !has_whole_rows ? block.width : block.column;
    const Scope scope = program_of(form.schedule).buffer(block.site->target.buffer).scope;
    if (along && scope == Scope::kGlobal) {
      return TiledBlock{form.handle(block), {block.rows[form.m], *along}};
    }
  }
  return std::nullopt;
}

void attach_chain(const ChainForm& form, LoopRef columns, LoopRef rows,
                  std::optional<BlockRef> kept) {
  std::vector<BlockRef> streamed;
  std::vector<BlockRef> finishing;
  for (const ChainBlock& block : in_kernel_order(form.chain())) {
    const BlockRef handle = form.handle(block);
    if (handle == form.head || handle == kept) continue;
    (block.column && columns != rows ? streamed : finishing).push_back(handle);
  }
  if (!streamed.empty()) form.schedule.rolling_update(streamed, columns);
  if (!finishing.empty()) form.schedule.rolling_update(finishing, rows);
}

}  // namespace tilewright
