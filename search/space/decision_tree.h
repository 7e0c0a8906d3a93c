#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "search/space/design_space.h"
#include "support/random.h"

namespace tilewright {

/// The part of a design space that has been visited, as a tree with a decision at each fork. It
/// spares running the rules twice for one point, and knows when none is left.
class DecisionTree {
 public:
  /// A path's end, and the number that it was inserted with.
  struct Leaf {
    Path path;
    std::optional<size_t> number;
  };

  /// False, and changes nothing, if the path is there already.
  bool insert(const Path& path, std::optional<size_t> number);
  /// Where the chooser leads, if that has been visited.
  std::optional<Leaf> follow(const Chooser& chooser) const;

  bool exhausted() const { return root_ && root_->exhausted; }
  /// Leads to a random point that has not been visited. The tree must not be exhausted.
  Chooser unvisited(Random& random) const;

 private:
  struct Node {
    /// The decision that is taken here. A leaf has no options.
    std::string name;
    std::vector<std::string> options;
    /// One for each option; null until it has been taken.
    std::vector<std::unique_ptr<Node>> children;
    std::optional<size_t> number;
    bool exhausted = false;
  };

  static bool insert_below(std::unique_ptr<Node>& node, std::span<const Choice> rest,
                           std::optional<size_t> number);

  std::unique_ptr<Node> root_;
};

}  // namespace tilewright
