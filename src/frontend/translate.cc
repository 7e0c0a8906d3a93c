#include "frontend/translate.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "frontend/allowances.h"
#include "frontend/codes.h"
#include "frontend/values.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

using syntax::fail_at;
using syntax::Node;
using syntax::TensorStatement;
using syntax::Word;

/// Whether the product of some extents can exceed `limit`. An empty one counts as 1, since strides
/// and tiles are still computed from the others.
bool can_exceed(const std::vector<Index>& extents, int64_t limit) {
  for (const Index& extent : extents) limit /= std::max<int64_t>(extent.range().max, 1);
  return limit == 0;
}

bool is_dense(const std::vector<Index>& shape, const std::vector<int64_t>& strides) {
  Index expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (expected != strides[axis]) return false;
    expected = shape[axis] * strides[axis];
  }
  return true;
}

/// Each axis must step over all that the axes with shorter strides span.
void check_strides(const Word& name, const std::vector<Index>& shape,
                   const std::vector<int64_t>& strides) {
  std::vector<size_t> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](size_t axis) { return strides[axis]; });
  int64_t span = 1;
  for (const size_t axis : axes) {
    const int64_t steps = shape[axis].range().max - 1;
    if (steps == 0) continue;
    if (strides[axis] < span) {
      fail_at(name.at,
              "elements of {} overlap: the stride of axis {} is {}, but must be at least {}",
              name.text, axis, strides[axis], span);
    }
    if (strides[axis] > (syntax::kMaxElements - span) / steps) {
      fail_at(name.at, "{} is too large: a tensor spans at most {} elements", name.text,
              syntax::kMaxElements);
    }
    span += steps * strides[axis];
  }
}

/// Restates the shape and the strides of a packed tensor.
void count_in_bytes(const Word& name, Buffer& buffer) {
  if (buffer.shape.empty() || buffer.shape.back() % 2 != 0) {
    fail_at(name.at, "{} has two elements in a byte, so its last extent must be even", name.text);
  }
  buffer.shape.back() = buffer.shape.back() / 2;
  for (size_t axis = 0; axis < buffer.strides.size(); ++axis) {
    int64_t& stride = buffer.strides[axis];
    const bool is_last = axis + 1 == buffer.strides.size();
    if (is_last ? stride != 1 : stride % 2 != 0) {
      fail_at(name.at,
              "{} has two elements in a byte, so its last stride must be 1 and the others even",
              name.text);
    }
    if (!is_last) stride /= 2;
  }
}

Op combiner_of(const syntax::Reduction& reduction, const Node& term) {
  if (reduction.axes.empty()) fail_at(reduction.name.at, "a reduction needs an iterator");
  if (reduction.name.text != "sum") return reduction.name.text == "amax" ? Op::kMax : Op::kMin;
  const std::string_view op = term.word.text;
  if (term.kind == Node::Kind::kBinary && (op == "+" || op == "-") && !term.parenthesized) {
    fail_at(term.word.at,
            "this '{}' would be done for every term of the sum; to do it once, give the sum a let "
            "of its own, or else put the whole term in parentheses",
            op);
  }
  return Op::kAdd;
}

class Translator {
 public:
  explicit Translator(const std::vector<syntax::Statement>& statements) {
    for (const syntax::Statement& statement : statements) {
      if (const auto* tensor = std::get_if<TensorStatement>(&statement)) {
        taken_.emplace(tensor->name.text);
      }
    }
    for (const syntax::Statement& statement : statements) {
      std::visit([this](const auto& kind) { add(kind); }, statement);
    }
    if (program_.with_role(BufferRole::kOutput).empty()) fail_at({}, "the program has no output");
  }

  /// The program, without the temporaries that no output needs.
  Program finish() const {
    const std::set<BufferId> needed = needed_buffers();
    Program result{.sizes = program_.sizes, .allow = program_.allow};
    std::map<BufferId, BufferId> renamed;
    for (const BufferId id : needed) renamed[id] = result.add(program_.buffer(id));
    for (Block block : blocks_) {
      if (!needed.contains(block.target.buffer)) continue;
      block.target.buffer = renamed.at(block.target.buffer);
      block.value = replace_loads(block.value, [&](const Expr& load) {
        return result.load({renamed.at(load.as<Access>()->buffer), load.as<Access>()->indices});
      });
      block.value = replace_indices(block.value, [&](const Index& index) {
        return with_tables(index, [&](int table) {
          return static_cast<int>(renamed.at(static_cast<BufferId>(table)));
        });
      });
      result.body.push_back(make_nest(std::move(block)));
    }
    return result;
  }

 private:
  std::set<BufferId> needed_buffers() const {
    std::set<BufferId> needed;
    for (const BufferRole role : {BufferRole::kInput, BufferRole::kOutput}) {
      for (const BufferId id : program_.with_role(role)) needed.insert(id);
    }
    for (size_t i = blocks_.size(); i-- > 0;) {
      if (!needed.contains(blocks_[i].target.buffer)) continue;
      for_each_load(blocks_[i].value,
                    [&](const Access& access, const Guard&) { needed.insert(access.buffer); });
      for_each_lookup(blocks_[i].value,
                      [&](const Lookup& lookup) { needed.insert(table_of(lookup)); });
    }
    return needed;
  }

  void add(const syntax::SizeStatement& size) {
    const std::string what = fmt::format("the size {}", size.name.text);
    Index value = sizes_.extent(size.low, what);
    if (size.high) {
      const Interval range{sizes_.count(size.low, "a range's start"),
                           sizes_.count(*size.high, "a range's end")};
      if (sizes_.index(*size.high).constant() < range.min) {
        fail_at(size.name.at, "the range {}..{} of {} is empty", range.min, range.max,
                size.name.text);
      }
      if (range.count() > 1) {
        value = program_.sizes.emplace_back(std::string(size.name.text), range);
      }
    }
    sizes_.add_size(size.name, std::move(value));
  }

  void add(const syntax::AllowStatement& allow) {
    for (const Word& name : allow.names) {
      try {
        grant(program_.allow, name.text);
      } catch (const InputError& error) {
        fail_at(name.at, "{}", error.what());
      }
    }
  }

  void add(const TensorStatement& tensor) {
    if (tensors_.contains(tensor.name.text)) {
      fail_at(tensor.name.at, "{} is already the name of a tensor", tensor.name.text);
    }
    Buffer buffer = declare(tensor);
    BufferId id{};
    if (!tensor.value) {
      id = program_.add(std::move(buffer));
    } else if (buffer.role == BufferRole::kOutput && is_packed(buffer.coding)) {
      id = define_packed(tensor, std::move(buffer));
    } else {
      id = define(tensor, std::move(buffer));
    }
    tensors_.emplace(tensor.name.text, id);
  }

  BufferId define(const TensorStatement& tensor, Buffer buffer) {
    if (tensor.reduction) return reduce(tensor, std::move(buffer));
    const Domain domain = domain_of(tensor, false);
    return assign(std::move(buffer), domain.iterators(), value_of(tensor, domain));
  }

  /// Returns a let with the output's elements, which a second statement packs.
  BufferId define_packed(const TensorStatement& tensor, Buffer output) {
    const Coding coding = *std::exchange(output.coding, std::nullopt);
    Buffer codes{unused_name(output.name + "_codes"), holder_of(coding),
                 extents(tensor.axes, tensor.name)};
    codes.coding = coding;
    const BufferId id = define(tensor, std::move(codes));
    std::vector<Iterator> iterators = domain_of(tensor, false).iterators();
    Iterator& pair = iterators.back();
    pair = {Var::below(pair.var.name(), output.shape.back()), output.shape.back()};
    const auto half = [&](int64_t which) {
      Access element = element_of(id, iterators);
      element.indices.back() = (pair.var * 2) + which;
      return program_.load(element);
    };
    const BufferId whole = assign(output, iterators, packed(half(0), half(1)));
    output.coding = coding;
    program_.replace(whole, std::move(output));
    return id;
  }

  std::string unused_name(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  std::vector<Index> extents(const std::vector<syntax::Axis>& axes, const Word& owner) const {
    if (axes.size() > syntax::kMaxRank) {
      fail_at(owner.at, "{} has {} axes, but the limit is {}", owner.text, axes.size(),
              syntax::kMaxRank);
    }
    return map_to_vector(axes, [&](auto& axis) { return sizes_.extent(axis.extent, "an extent"); });
  }

  Buffer declare(const TensorStatement& tensor) const {
    Buffer buffer{std::string(tensor.name.text), tensor.type, extents(tensor.axes, tensor.name)};
    if (can_exceed(buffer.shape, syntax::kMaxElements)) {
      fail_at(tensor.name.at, "{} is too large: a tensor has at most {} elements", buffer.name,
              syntax::kMaxElements);
    }
    if (!tensor.value) buffer.role = BufferRole::kInput;
    if (tensor.keyword.text == "output") buffer.role = BufferRole::kOutput;
    if (tensor.strides) buffer.strides = strides_of(tensor, buffer);
    buffer.alignment = byte_size(buffer.type);
    buffer.is_constant = tensor.keyword.text == "constant";
    const auto is_fixed = [](const Index& extent) { return extent.as_constant().has_value(); };
    if (buffer.is_constant && !std::ranges::all_of(buffer.shape, is_fixed)) {
      fail_at(tensor.name.at, "{} is constant, so its shape cannot have a range", buffer.name);
    }
    buffer.coding = tensor.coding;
    if (tensor.coding && buffer.role == BufferRole::kTemporary) {
      buffer.type = holder_of(*tensor.coding);
    } else if (is_packed(tensor.coding)) {
      count_in_bytes(tensor.name, buffer);
    }
    return buffer;
  }

  std::vector<int64_t> strides_of(const TensorStatement& tensor, const Buffer& buffer) const {
    if (buffer.role == BufferRole::kTemporary) fail_at(tensor.name.at, "a let has no strides");
    if (tensor.strides->size() != buffer.shape.size()) {
      fail_at(tensor.name.at, "{} needs a stride for each of its {} axes, but has {}", buffer.name,
              buffer.shape.size(), tensor.strides->size());
    }
    std::vector<int64_t> strides;
    for (const Node& stride : *tensor.strides) strides.push_back(sizes_.count(stride, "a stride"));
    const auto is_empty = [](const Index& extent) { return extent.range().max == 0; };
    if (std::ranges::any_of(buffer.shape, is_empty)) return {};
    check_strides(tensor.name, buffer.shape, strides);
    return is_dense(buffer.shape, strides) ? std::vector<int64_t>{} : strides;
  }

  /// Has new iterators at each call.
  Domain domain_of(const TensorStatement& tensor, bool with_reduction) const {
    Domain domain = sizes_;
    std::vector<Index> all;
    const auto add_axes = [&](const std::vector<syntax::Axis>& axes, const Word& owner,
                              bool reduces) {
      auto axis = axes.begin();
      for (const Index& extent : extents(axes, owner)) {
        domain.add_iterator(axis++->name, extent, reduces);
        all.push_back(extent);
      }
    };
    add_axes(tensor.axes, tensor.name, false);
    if (with_reduction) add_axes(tensor.reduction->axes, tensor.reduction->name, true);
    if (can_exceed(all, syntax::kMaxIterations)) {
      fail_at(tensor.name.at, "{} is too large: a statement has at most {} iterations",
              tensor.name.text, syntax::kMaxIterations);
    }
    return domain;
  }

  Expr value_of(const TensorStatement& tensor, const Domain& domain) const {
    return translate_value(*tensor.value, {program_, tensors_, domain});
  }

  BufferId reduce(const TensorStatement& tensor, Buffer result) {
    const Op combine = combiner_of(*tensor.reduction, *tensor.value);
    const Domain domain = domain_of(tensor, true);
    const Expr term = widened(value_of(tensor, domain), tensor.reduction->name);
    if (result.role == BufferRole::kTemporary && result.type == term.type()) {
      return accumulate(std::move(result), domain.iterators(), term, combine);
    }
    Buffer total{unused_name(fmt::format("{}_{}", result.name, tensor.reduction->name.text)),
                 term.type(), result.shape};
    total.alignment = byte_size(total.type);
    const BufferId id = accumulate(std::move(total), domain.iterators(), term, combine);
    const std::vector<Iterator> iterators = domain_of(tensor, false).iterators();
    return assign(std::move(result), iterators, program_.load(element_of(id, iterators)));
  }

  BufferId accumulate(Buffer total, std::vector<Iterator> iterators, const Expr& term, Op combine) {
    const Scalar identity = identity_of(combine, total.type);
    const auto is_empty = [](const Iterator& it) { return it.reduces && it.extent == 0; };
    if (std::ranges::none_of(iterators, is_empty)) {
      return assign(std::move(total), iterators, term, combine, identity);
    }
    std::erase_if(iterators, [](const Iterator& it) { return it.reduces; });
    return assign(std::move(total), iterators, Expr::constant(identity));
  }

  BufferId assign(Buffer buffer, const std::vector<Iterator>& iterators, const Expr& value,
                  std::optional<Op> combine = {}, std::optional<Scalar> init = {}) {
    const Expr held = buffer.coding ? held_as(*buffer.coding, value) : value;
    Block block{fresh_node_id(), buffer.name, iterators, {}, {}, converted(buffer.type, held),
                combine,         init};
    block.target = element_of(program_.add(std::move(buffer)), iterators);
    return blocks_.emplace_back(std::move(block)).target.buffer;
  }

  static Access element_of(BufferId buffer, const std::vector<Iterator>& iterators) {
    Access access{buffer};
    for (const Iterator& iterator : iterators) {
      if (!iterator.reduces) access.indices.emplace_back(iterator.var);
    }
    return access;
  }

  /// All but the body.
  Program program_;
  std::vector<Block> blocks_;
  Domain sizes_;
  std::map<std::string_view, BufferId> tensors_;
  /// The names of all buffers, later ones included.
  std::set<std::string> taken_;
};

}  // namespace

Program translate(std::string_view text) {
  return Translator(syntax::parse_statements(text)).finish();
}

}  // namespace tilewright
