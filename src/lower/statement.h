// A leaf together with the loops that are its alone, and how a team shares its work.
#pragma once

#include <vector>

#include "lower/draft.h"
#include "lower/register_layout.h"

namespace tilewright::lowering {

class Statement {
 public:
  /// `root` is a leaf, or a chain of plain loops around one, which `team` threads run.
  Statement(Node& root, int64_t team, Guard around);

  Node& leaf() const;
  /// The conditions on the thread under which it runs, election included.
  const Guard& runners() const { return runners_; }

  /// Has each thread run just those iterations in which it owns the element at `access`. Returns
  /// whether that took any from it.
  bool distribute(const Access& access, const RegisterLayout& layout, const Var& thread);
  /// Of the threads that would all do the same work, leaves it to the first.
  void elect(const Var& thread);

 private:
  /// `(thread / lower) % extent`.
  struct ThreadDigit {
    int64_t lower = 1;
    int64_t extent = 1;
  };

  bool distribute_loop(Node& node, const Access& access, const RegisterLayout& layout,
                       const Var& thread);

  Node* root_;
  int64_t team_;
  Guard runners_;
  /// The digits in which the threads of the team differ in what they do.
  std::vector<ThreadDigit> busy_;
};

/// The role's statements, in order. They point into its body.
std::vector<Statement> statements_of(Role& role);

}  // namespace tilewright::lowering
