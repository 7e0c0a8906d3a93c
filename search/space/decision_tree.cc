#include "search/space/decision_tree.h"

#include <algorithm>
#include <utility>

#include "search/space/mutators.h"

namespace tilewright {

bool DecisionTree::insert(const Path& path, std::optional<size_t> number) {
  return insert_below(root_, path, number);
}

bool DecisionTree::insert_below(std::unique_ptr<Node>& node, std::span<const Choice> rest,
                                std::optional<size_t> number) {
  if (rest.empty()) {
    if (node) return false;
    node = std::make_unique<Node>(Node{.number = number, .exhausted = true});
    return true;
  }
  const Choice& choice = rest.front();
  if (!node) {
    node = std::make_unique<Node>(Node{choice.name, choice.options});
    node->children.resize(choice.options.size());
  }
  if (node->exhausted) return false;
  ensure(node->name == choice.name && node->options == choice.options,
         "what the rules offer depends on nothing but the earlier decisions");
  const bool added = insert_below(node->children[choice.position], rest.subspan(1), number);
  node->exhausted = std::ranges::all_of(
      node->children, [](const std::unique_ptr<Node>& child) { return child && child->exhausted; });
  return added;
}

std::optional<DecisionTree::Leaf> DecisionTree::follow(const Chooser& chooser) const {
  Path path;
  for (const Node* node = root_.get(); node != nullptr;) {
    if (node->options.empty()) return Leaf{std::move(path), node->number};
    path.push_back({node->name, node->options, chooser(node->name, node->options)});
    node = node->children[path.back().position].get();
  }
  return std::nullopt;
}

Chooser DecisionTree::unvisited(Random& random) const {
  ensure(!exhausted(), "some point is unvisited");
  Decisions prefix;
  for (const Node* node = root_.get(); node != nullptr;) {
    std::vector<size_t> open;
    for (size_t i = 0; i < node->children.size(); ++i) {
      if (!node->children[i] || !node->children[i]->exhausted) open.push_back(i);
    }
    const size_t position = random.pick(open);
    prefix.push_back({node->name, node->options[position]});
    node = node->children[position].get();
  }
  return completing(std::move(prefix), random.next());
}

}  // namespace tilewright
