#include "frontend/reads.h"

#include <algorithm>

#include "frontend/codes.h"
#include "ir/value_range.h"

namespace tilewright {
namespace {

using syntax::fail_at;
using syntax::Node;

/// Shrinks `values` to those of the lookup at which the index may lie in `wanted`.
void keep_useful(const Index& index, Interval wanted, const Index& lookup, Interval& values) {
  for (const Term& term : index.terms()) {
    if (term.extent != Term::kUnbounded || term.var()) continue;
    const Interval rest = (index - Index({term})).range();
    Interval scaled{wanted.min - rest.max, wanted.max - rest.min};
    if (term.scale < 0) scaled = {-scaled.max, -scaled.min};
    const int64_t scale = std::abs(term.scale);
    const Interval source{checked_mul(-floor_div(-scaled.min, scale), term.lower),
                          checked_mul(floor_div(scaled.max, scale) + 1, term.lower) - 1};
    if (const Index* sum = term.sum()) {
      keep_useful(*sum, source, lookup, values);
    } else if (term.whole() == lookup) {
      values = {std::max(values.min, source.min), std::min(values.max, source.max)};
    }
  }
}

/// Has each lookup saturate one step beyond the values that can lie within the shape. The same
/// elements are then in bounds, and an address needs no more bits than one that has no lookup.
std::vector<Index> with_narrow_lookups(const std::vector<Index>& indices,
                                       const std::vector<Index>& shape) {
  const auto narrowed = [&](const Lookup& lookup, Interval range) {
    Interval useful = range;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      keep_useful(indices[axis], {0, shape[axis].range().max - 1}, look_up(lookup, range), useful);
    }
    if (useful.min > useful.max) return look_up(lookup, range);
    return look_up(lookup,
                   {std::max(useful.min - 1, range.min), std::min(useful.max + 1, range.max)});
  };
  std::vector<Index> result;
  result.reserve(indices.size());
  for (const Index& index : indices) result.push_back(replace_lookups(index, narrowed));
  return result;
}

class Reader {
 public:
  Reader(const Names& names, bool is_padded) : names_(names), is_padded_(is_padded) {}

  Read read(const Node& node) && {
    Access element = element_at(node);
    const Buffer& buffer = names_.program.buffer(element.buffer);
    Expr value = is_packed_input(buffer) ? unpacked(names_.program, std::move(element))
                                         : names_.program.load(std::move(element));
    if (buffer.coding) value = value_held(*buffer.coding, value);
    return {std::move(value), std::move(bounds_)};
  }

 private:
  static bool is_packed_input(const Buffer& buffer) {
    return buffer.role == BufferRole::kInput && is_packed(buffer.coding);
  }

  /// In the coordinates of the declared shape.
  Access element_at(const Node& node) {
    const auto& [name, at] = node.word;
    const auto tensor = names_.tensors.find(name);
    if (tensor == names_.tensors.end()) fail_at(at, "there is no tensor named {} so far", name);
    const std::vector<Index> shape = names_.program.buffer(tensor->second).declared_shape();
    if (node.operands.size() != shape.size()) {
      fail_at(at, "{} takes {} {}, not {}", name, shape.size(),
              shape.size() == 1 ? "index" : "indices", node.operands.size());
    }
    std::vector<Index> indices;
    indices.reserve(shape.size());
    for (const Node& index : node.operands) {
      indices.push_back(names_.domain.index(index, [&](const Node& part) { return lookup(part); }));
    }
    indices = with_narrow_lookups(indices, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Index& index = indices[axis];
      for (const auto& [condition, fault] :
           {std::pair{index, std::string("be negative")},
            std::pair{shape[axis] - index - 1, "reach the extent " + to_string(shape[axis])}}) {
        if (names_.domain.proves(condition)) continue;
        if (!is_padded_) {
          fail_at(at,
                  "{0} is read out of bounds: on axis {1}, {2} can {3}; if that is meant, write "
                  "pad({0}[...], value)",
                  name, axis, to_string(index), fault);
        }
        bounds_.require(condition);
      }
    }
    return {tensor->second, std::move(indices)};
  }

  Index lookup(const Node& node) {
    Access element = element_at(node);
    const Buffer& table = names_.program.buffer(element.buffer);
    if (is_float(table.type) || (table.coding && codes_floats(*table.coding))) {
      fail_at(node.word.at, "an index takes only integers, and {} is {}", table.name,
              table.declared_type());
    }
    if (is_packed_input(table)) {
      fail_at(node.word.at, "{} is packed, so an index takes it only through a let", table.name);
    }
    Interval range = range_of(table.type == i64 ? i32 : table.type);
    if (table.coding) range = table.coding == Coding::kI4 ? Interval{-8, 7} : Interval{0, 15};
    return look_up({static_cast<int>(element.buffer), table.name, std::move(element.indices)},
                   range);
  }

  const Names& names_;
  bool is_padded_;
  Guard bounds_;
};

}  // namespace

Read translate_read(const Node& node, const Names& names, bool is_padded) {
  return Reader(names, is_padded).read(node);
}

}  // namespace tilewright
