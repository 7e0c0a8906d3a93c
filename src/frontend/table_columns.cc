#include "frontend/table_columns.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "frontend/preset.h"
#include "frontend/spelling.h"
#include "frontend/text_file.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// By a title without its separators.
constexpr std::array<std::pair<std::string_view, std::string_view>, 17> kColumnAliases{{
    {"operation", "op"},
    {"operator", "op"},
    {"calls", "count"},
    {"batchcount", "batch"},
    {"batchsize", "batch"},
    {"datatype", "dtype"},
    {"precision", "dtype"},
    {"outdtype", "out_dtype"},
    {"outtype", "out_dtype"},
    {"outputdtype", "out_dtype"},
    {"outputtype", "out_dtype"},
    {"indexdtype", "index_dtype"},
    {"padding", "pad"},
    {"pads", "pad"},
    {"strides", "stride"},
    {"dilations", "dilation"},
    {"epilog", "epilogue"},
}};

std::string alias_resolved(std::string joined) {
  const auto* found =
      std::ranges::find(kColumnAliases, joined, [](auto alias) { return alias.first; });
  return found == kColumnAliases.end() ? std::move(joined) : std::string(found->second);
}

/// `stride_h` for `strideh`, `hstride` or `strideheight`; else empty.
std::string key_by_axis(std::string_view joined) {
  for (const std::string_view axis : {"height", "width", "h", "w"}) {
    std::string_view rest = joined;
    if (rest.starts_with(axis)) {
      rest.remove_prefix(axis.size());
    } else if (rest.ends_with(axis)) {
      rest.remove_suffix(axis.size());
    } else {
      continue;
    }
    const std::string key = alias_resolved(std::string(rest));
    if (std::ranges::count(kKeysByAxis, key) > 0) return fmt::format("{}_{}", key, axis[0]);
  }
  return "";
}

/// How other tools' tables speak of an optional key.
struct Lookalike {
  std::string_view key;
  /// The cells that mean its default.
  std::string_view defaults;
  /// Whole titles, and the starts of words in a title.
  std::string_view titles;
  std::string_view stems;
  bool takes_words = false;
};

constexpr std::string_view kSwitchedOff = "0 false no n off identity linear default";
constexpr std::array<Lookalike, 12> kLookalikes{{
    {"batch", "0 1", "b bs bsz l g", "batch nbatch numbatch group"},
    {"groups", "0 1", "g", "group ngroup numgroup"},
    {"stride", "0 1", "u v sh sw", "stride subsample"},
    {"pad", "0 valid", "ph pw", "pad", true},
    {"dilation", "0 1", "d dh dw rate", "dil"},
    {"lda", "0", "ld pitch stride_a a_stride", "lda"},
    {"ldb", "0", "ld pitch stride_b b_stride", "ldb"},
    {"ldc", "0", "ld pitch ldd stride_c c_stride stride_d", "ldc"},
    {"axis", "0", "dim", "axis"},
    {"reduce", "", "", "reduc", true},
    {"epilogue", kSwitchedOff, "act beta", "epilog activation bias relu gelu residual", true},
    {"allow", kSwitchedOff, "", "allow tf32", true},
}};

bool is_among(std::string_view word, std::string_view words) {
  return !word.empty() && std::ranges::count(split(words, ' '), word) > 0;
}

/// Whether the two have the same letters, in any order, but for one that is missing from either.
bool is_mistyped(std::string name, std::string key) {
  constexpr size_t kShortest = 5;
  std::ranges::sort(name);
  std::ranges::sort(key);
  std::string odd;
  std::ranges::set_symmetric_difference(name, key, std::back_inserter(odd));
  return key.size() >= kShortest && odd.size() <= 1;
}

bool resembles(std::string_view name, const Lookalike& lookalike) {
  for (const std::string_view stem : split(lookalike.stems, ' ')) {
    for (const std::string_view word : split(name, '_')) {
      if (word.starts_with(stem)) return true;
    }
  }
  return is_among(name, lookalike.titles) ||
         is_mistyped(std::string(name), std::string(lookalike.key));
}

}  // namespace

std::string column_name(std::string_view title) {
  std::string name = lower_case(trimmed(title.substr(title.starts_with('#') ? 1 : 0)));
  std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '-' || c == '.'; }, '_');
  const std::string joined = join(split(name, '_'), "");
  // To cuBLAS, d_type is the type of the output.
  if (const std::string key = alias_resolved(joined); is_read_column(key) && name != "d_type") {
    return key;
  }
  const std::string by_axis = key_by_axis(joined);
  return by_axis.empty() ? name : by_axis;
}

bool is_read_column(std::string_view name) {
  const bool has_axis = name.ends_with("_h") || name.ends_with("_w");
  if (has_axis) return std::ranges::count(kKeysByAxis, name.substr(0, name.size() - 2)) > 0;
  return name == "op" || name == "count" || is_preset_key(name);
}

std::vector<std::string_view> keys_resembling(std::string_view name, std::string_view cell) {
  std::string value = lower_case(cell);
  if (value.ends_with(".0")) value.resize(value.size() - 2);
  const bool is_numbers = value.find_first_not_of("0123456789x,()[] ") == std::string::npos;
  std::vector<std::string_view> keys;
  for (const Lookalike& lookalike : kLookalikes) {
    if ((is_numbers || lookalike.takes_words) && !is_among(value, lookalike.defaults) &&
        resembles(name, lookalike)) {
      keys.push_back(lookalike.key);
    }
  }
  return keys;
}

}  // namespace tilewright
