// An operand that reaches the tensor cores in stages: its prepared words and scales pass through
// shared memory as they are, and each thread decodes its own fragment in registers.
//
//   for stages of K:
//     fetch the words, and each tensor with an element for a row and some terms
//     load the thread's words        16 bytes at a time
//     A = f(words, scales)           in registers
//     the instructions
#pragma once

#include <optional>
#include <vector>

#include "rules/contraction/tiling_steps.h"

namespace tilewright {

struct DecodedOperand {
  /// Computes the fragments.
  OperandCopy decode;
  /// What its fetches take in shared memory, for each of its elements.
  double stage_bytes = 0;
  /// The copies to shared memory, whose last two iterators span a stage; and those of words from
  /// there to registers.
  std::vector<BlockRef> fetches;
  std::vector<BlockRef> words;
};

/// Has the product whose factor was prepared in fragment order, if it has one, take that as A.
/// Returns whether it has. All siblings must agree.
bool put_packed_operand_first(MatmulForm& form);

/// Has `readers`, which share A, read it from registers. It comes before the padding.
DecodedOperand add_decoding(const MatmulForm& form, const std::vector<BlockRef>& readers);
/// Adds the fetches and the copies of words. It comes after the padding.
void add_fetches(Schedule& schedule, DecodedOperand& operand);
/// Decodes in each iteration of `loop`, from words that are loaded in each of `words_loop`.
void attach_decoding(Schedule& schedule, const DecodedOperand& operand, LoopRef loop,
                     LoopRef words_loop);

}  // namespace tilewright
