// Indices from data.

#include <algorithm>

#include "index/index.h"

namespace tilewright {

Index look_up(Lookup lookup, Interval range) {
  return Index({Term{std::make_shared<const Source>(Source{0, {}, range, {}, std::move(lookup)})}});
}

bool has_lookup(const Index& index) {
  return std::ranges::any_of(index.terms(), [](const Term& term) {
    return term.lookup() != nullptr || (term.sum() != nullptr && has_lookup(*term.sum()));
  });
}

void for_each_lookup(const Index& index, const std::function<void(const Lookup&)>& visit) {
  for (const Term& term : index.terms()) {
    if (const Index* sum = term.sum()) for_each_lookup(*sum, visit);
    if (const Lookup* lookup = term.lookup()) {
      for (const Index& inner : lookup->indices) for_each_lookup(inner, visit);
      visit(*lookup);
    }
  }
}

Index replace_lookups(const Index& index, const LookupRewriter& replace) {
  if (!has_lookup(index)) return index;
  Index total = index.constant();
  for (const Term& term : index.terms()) {
    const Index source = term.lookup() != nullptr ? replace(*term.lookup(), term.source->range)
                                                  : replace_lookups(term.whole(), replace);
    total += digit(source, term.lower, term.extent) * term.scale;
  }
  return total;
}

Index with_tables(const Index& index, const std::function<int(int)>& renumber) {
  return replace_lookups(index, [&](Lookup lookup, Interval range) {
    for (Index& inner : lookup.indices) inner = with_tables(inner, renumber);
    lookup.table = renumber(lookup.table);
    return look_up(std::move(lookup), range);
  });
}

}  // namespace tilewright
