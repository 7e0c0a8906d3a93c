// What a Ray cluster's driver and its members say to each other, as JSON. It is no stored format:
// both ends must be of one version.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "database/records.h"
#include "search/evolve/budget.h"

namespace tilewright::remote {

struct Greeting {
  std::string architecture;
  std::string card;
};

/// A search, or a part of a long one.
struct Slice {
  std::string workload;
  /// Its limits, its seed and its intrinsics travel.
  TuneOptions options;
  /// What the driver has on this workload for the member's card, if anything.
  std::optional<RecordSet> known;
};

struct Answer {
  /// Lacks the trials that the driver has, but for those that other records name.
  std::optional<RecordSet> found;
  Ending ending{};
  std::int64_t ranked = 0;
  std::int64_t trials = 0;
  std::int64_t failed = 0;
  /// Why the search failed, if it did.
  std::optional<std::string> error;
};

std::string encode(const Greeting& greeting);
std::string encode(const Slice& slice);
std::string encode(const Answer& answer);

// These validate the records, and throw InputError for a message that is malformed or of another
// version.
Greeting decode_greeting(std::string_view text);
Slice decode_slice(std::string_view text);
Answer decode_answer(std::string_view text);

}  // namespace tilewright::remote
