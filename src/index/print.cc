#include <algorithm>
#include <cstdlib>

#include "index/index.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// A term without its sign.
std::string magnitude_text(const Term& term, const VarNamer& namer) {
  std::string text;
  if (const std::optional<Var> var = term.var()) {
    text = namer ? namer(*var) : var->name();
  } else if (const Lookup* lookup = term.lookup()) {
    const auto inner = [&](const Index& index) { return to_string(index, namer); };
    text = fmt::format("{}[{}]", lookup->name, join(lookup->indices, ", ", inner));
  } else {
    text = "(" + to_string(*term.sum(), namer) + ")";
  }
  if (term.lower != 1) text += fmt::format(" / {}", term.lower);
  if (term.extent != Term::kUnbounded) text += fmt::format(" % {}", term.extent);
  if (std::abs(term.scale) == 1) return text;
  const bool whole = term.lower == 1 && term.extent == Term::kUnbounded;
  return fmt::format("{} * {}", std::abs(term.scale), whole ? text : "(" + text + ")");
}

}  // namespace

std::string to_string(const Index& index, const VarNamer& namer) {
  std::vector<Term> terms = index.terms();
  std::ranges::stable_sort(terms, std::greater{}, &Term::scale);
  std::string text;
  for (const Term& term : terms) {
    if (!text.empty()) {
      text += term.scale < 0 ? " - " : " + ";
    } else if (term.scale < 0) {
      text = "0 - ";  // A unary minus would bind tighter than the division that may follow.
    }
    text += magnitude_text(term, namer);
  }
  const int64_t constant = index.constant();
  if (text.empty()) return std::to_string(constant);
  if (constant != 0) text += fmt::format(" {} {}", constant < 0 ? '-' : '+', std::abs(constant));
  return text;
}

}  // namespace tilewright
