// An instruction that Tilewright does not know. docs/extending.md is the guide.
#pragma once

#include <string>

#include "tilewright/intrinsic_name.h"

namespace tilewright {

/// An instruction, or a short sequence, that one thread runs on its own registers.
struct UserIntrinsic {
  /// An identifier. Traces name the intrinsic by it.
  std::string name;
  /// What it computes: a program of fixed sizes whose only statement is its output. That reads each
  /// input once, at plain iterators. A reduction is combined with what the output already holds.
  std::string meaning;
  /// The body of a CUDA function. Each tensor of the meaning is a pointer of that name, to its
  /// elements in row-major order.
  std::string code;
  /// The oldest that has it: 75 for sm_75.
  int architecture = 75;
};

/// Makes the intrinsic known for the rest of the process, and returns its name for `annotate` and
/// `tensorize`. Throws InputError if the name is taken, or the meaning is not of that form.
IntrinsicName register_intrinsic(const UserIntrinsic& intrinsic);

}  // namespace tilewright
