// What the search and the fronts need to know of an unscheduled program.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/program.h"

namespace tilewright {

/// The greatest value of each dynamic size.
std::vector<int64_t> largest_sizes(const Program& program);

/// The value of an index that mentions only the program's sizes.
int64_t value_at(const Index& index, const Program& program, std::span<const int64_t> sizes);

/// Such as "M=64 K=128".
std::string describe_sizes(const Program& program, std::span<const int64_t> sizes);

/// A size to measure at: near the geometric middle of positive `sizes`, and a multiple of as large
/// a power of two as is there.
int64_t round_size_within(Interval sizes);

/// Whether no output has an element, at any sizes.
bool is_empty(const Program& program);

bool has_sum_of_products(const Program& program);

/// The arithmetic that rates are quoted in: two operations for each term of a sum of products, as
/// vendors count. A program with no such sum gets one for each step of each block.
double count_operations(const Program& program, std::span<const int64_t> sizes);

}  // namespace tilewright
