#include "frontend/canonical.h"

#include <algorithm>
#include <map>

#include "frontend/allowances.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr int kCanonicalVersion = 1;

/// The block of a plain nest.
const Block& block_in(const Stmt& nest) {
  if (const auto* loop = std::get_if<LoopPtr>(&nest)) return block_in((*loop)->body.front());
  return *std::get<BlockPtr>(nest);
}

/// For things whose order means nothing.
std::string sorted_list(std::vector<std::string> parts) {
  std::ranges::sort(parts);
  return join(parts, " ");
}

class CanonicalWriter {
 public:
  std::string write(const Program& program) {
    std::string all = fmt::format("tilewright workload {}\n", kCanonicalVersion);
    for (const Var& size : program.sizes) {
      const std::string name = fmt::format("s{}", vars_.size());
      vars_[size.id()] = name;
      all += fmt::format("size {} {} {}\n", name, size.range().min, size.range().max);
    }
    all += declare(program, BufferRole::kInput, "in");
    all += declare(program, BufferRole::kOutput, "out");
    all += declare(program, BufferRole::kTemporary, "let");
    for (const Stmt& nest : program.body) all += text(block_in(nest));
    for (const std::string& name : names_of(program.allow)) all += "allow " + name + "\n";
    return all;
  }

 private:
  std::string declare(const Program& program, BufferRole role, std::string_view prefix) {
    std::string all;
    int position = 0;
    for (const BufferId id : program.with_role(role)) {
      const Buffer& buffer = program.buffer(id);
      buffers_[id] = fmt::format("{}{}", prefix, position++);
      all += fmt::format("{} {} [{}] [{}]{}\n", buffers_[id], buffer.declared_type(),
                         list(buffer.shape), join(buffer.strides, " "),
                         buffer.is_constant ? " constant" : "");
    }
    return all;
  }

  template <typename Item>
  std::string list(const std::vector<Item>& items) const {
    return join(items, " ", [&](const Item& item) { return text(item); });
  }

  std::string text(const Block& block) {
    std::vector<Index> reduced;
    int position = 0;
    for (const Iterator& iterator : block.iterators) {
      vars_[iterator.var.id()] = fmt::format("i{}", position++);
      if (iterator.reduces) reduced.push_back(iterator.extent);
    }
    const std::string reduction =
        block.combine ? fmt::format("reduce {} [{}] ", to_string(*block.combine), list(reduced))
                      : "";
    return fmt::format("{} = {}{}\n", buffers_.at(block.target.buffer), reduction,
                       text(block.value));
  }

  std::string text(const Term& term) const {
    std::string source;
    if (const Lookup* lookup = term.lookup()) {
      source = fmt::format("(lookup {}[{}] {} {})", buffers_.at(table_of(*lookup)),
                           list(lookup->indices), term.source->range.min, term.source->range.max);
    } else {
      source = term.var() ? vars_.at(term.var()->id()) : text(*term.sum());
    }
    if (term.lower != 1) source = fmt::format("(div {} {})", source, term.lower);
    if (term.extent != Term::kUnbounded) source = fmt::format("(mod {} {})", source, term.extent);
    return term.scale == 1 ? source : fmt::format("(mul {} {})", source, term.scale);
  }

  std::string text(const Index& index) const {
    std::vector<std::string> parts;
    for (const Term& term : index.terms()) parts.push_back(text(term));
    if (index.constant() != 0 || parts.empty()) parts.push_back(std::to_string(index.constant()));
    return parts.size() == 1 ? parts[0] : fmt::format("(add {})", sorted_list(std::move(parts)));
  }

  std::string text(const Expr& expr) const {
    const std::string_view type = to_string(expr.type());
    return match(
        expr.node().kind,
        [&](const Scalar& value) { return fmt::format("{}:{:x}", type, value.bits); },
        [&](const Index& index) { return fmt::format("(index {})", text(index)); },
        [&](const Access& access) {
          return fmt::format("{}[{}]", buffers_.at(access.buffer), list(access.indices));
        },
        [&](const Apply& apply) {
          return fmt::format("({} {})", apply.op == Op::kCast ? type : to_string(apply.op),
                             list(apply.operands));
        },
        [&](const Where& where) {
          std::vector<std::string> conditions;
          for (const Index& held : where.guard.conditions()) conditions.push_back(text(held));
          return fmt::format("(where [{}] {} {})", sorted_list(std::move(conditions)),
                             text(where.inside), text(where.outside));
        });
  }

  std::map<int64_t, std::string> vars_;
  std::map<BufferId, std::string> buffers_;
};

}  // namespace

std::string canonical_text(const Program& program) { return CanonicalWriter().write(program); }

}  // namespace tilewright
