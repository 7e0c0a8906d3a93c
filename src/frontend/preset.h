// Presets: a name and `key=value` words, as shorthand for a program.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/syntax.h"
#include "frontend/workload.h"

namespace tilewright {

struct Preset;

/// The `key=value` words of a preset line, in lower case and with our own names for types.
/// Everything here throws InputError.
class PresetWords {
 public:
  PresetWords(const Preset& preset, std::span<const std::string> words);

  std::optional<std::string> text(std::string_view key) const;
  std::optional<int64_t> number(std::string_view key) const;
  std::optional<Size> size(std::string_view key) const;
  /// Without this key, these two name every required one that is missing.
  void require(std::string_view key) const;
  Size required_size(std::string_view key) const;
  /// Empty if the key is not given.
  std::vector<std::string> list(std::string_view key) const;
  /// Reads `2` or `2x1`. Empty if the key is not given.
  std::vector<int64_t> numbers(std::string_view key) const;

 private:
  const Preset* preset_;
  std::map<std::string, std::string, std::less<>> values_;
};

/// Takes `key=value` apart.
std::pair<std::string, std::string> split_key(std::string_view word);
/// Reads `4096` or `1..4096`, as the value of `key`.
Size parse_size(std::string_view key, std::string_view text, int64_t most = syntax::kMaxExtent);
/// Reads words such as `M=1..4096`.
NamedSizes parse_named_sizes(std::span<const std::string> words);
/// Requires a size that is neither negative, nor too large, nor an empty range.
void check_size(std::string_view key, const Size& size, int64_t most = syntax::kMaxExtent);
/// The type of that name. It must be one of those that `key` takes.
DType type_among(std::span<const DType> types, std::string_view key, std::string_view name);
/// What follows a size's name in its statement: `= 4096` or `in 1..4096`.
std::string size_definition(const Size& size);
PresetKey size_key(std::string name, const std::optional<Size>& size);
/// The names of allowances without repeats, in their canonical order.
std::vector<std::string> sorted_allowances(const std::vector<std::string>& names);

/// A key, and whether the canonical line shows it.
struct ShownKey {
  PresetKey key;
  bool shown = true;
};
/// A preset's line and its keys.
Workload::Impl make_line(std::string op, const std::vector<ShownKey>& keys);
/// All of a preset's workload but what is particular to `op`.
Workload::Impl make_preset(std::string op, const std::vector<ShownKey>& keys,
                           std::string_view program);

struct Preset {
  std::string_view name;
  std::span<const std::string_view> keys;
  /// So many of the first keys have no default.
  size_t required = 0;
  /// Keys that show what the preset can do.
  std::string_view example;
  Workload (*make)(const PresetWords& given);
};

/// Each preset has a file of its own, and a line in the list in preset.cc.
extern const Preset kMatmulPreset;
extern const Preset kConv2dPreset;
extern const Preset kScatterPreset;
extern const Preset kArgwherePreset;

/// For a command's help: each preset with its keys and an example.
std::string describe_presets();
/// In any letter case. Throws InputError if there is none.
const Preset& preset_named(std::string_view name);
bool is_preset(std::string_view name);
/// Whether any preset has this key.
bool is_preset_key(std::string_view key);
/// The words are a preset's name, then its keys.
Workload parse_preset(std::span<const std::string> words);

}  // namespace tilewright
