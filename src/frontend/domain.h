// The integer side of the language: sizes, iterators, extents and indices.
#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "frontend/syntax.h"
#include "ir/program.h"

namespace tilewright {

/// The sizes and iterators that an expression can name. All errors are syntax::SourceError.
class Domain {
 public:
  void add_size(syntax::Word name, Index value);
  void add_iterator(syntax::Word name, Index extent, bool reduces);

  const std::vector<Iterator>& iterators() const { return iterators_; }
  /// What a size or an iterator stands for; else null.
  const Index* find(std::string_view name) const;

  /// Makes an index of a tensor's element. Where there is none, an index cannot have elements.
  using Elements = std::function<Index(const syntax::Node&)>;
  Index index(const syntax::Node& node, const Elements& elements = {}) const;
  /// An index that is never negative.
  Index extent(const syntax::Node& node, std::string_view what) const;
  /// An index that is a number, and not negative.
  int64_t count(const syntax::Node& node, std::string_view what) const;

  /// Whether `index >= 0` is known to hold at every point, whatever the sizes.
  bool proves(const Index& index) const;

 private:
  Index combine(const syntax::Node& node, const Elements& elements = {}) const;
  /// A bound that mentions no iterator.
  Index extreme(const Index& index, bool upper) const;

  std::map<std::string_view, Index> names_;
  std::vector<Iterator> iterators_;
};

/// The value of a kInteger node.
int64_t integer_of(const syntax::Node& node);

}  // namespace tilewright
