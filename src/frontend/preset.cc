#include "frontend/preset.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "frontend/allowances.h"
#include "frontend/canonical.h"
#include "frontend/ranges.h"
#include "frontend/spelling.h"
#include "frontend/text_file.h"
#include "frontend/translate.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::array kPresets{
    &kMatmulPreset,
    &kConv2dPreset,
    &kScatterPreset,
    &kArgwherePreset,
};

const Preset* find_preset(std::string_view name) {
  const auto* found = std::ranges::find(kPresets, lower_case(name), &Preset::name);
  return found == kPresets.end() ? nullptr : *found;
}

std::optional<int64_t> parse_decimal(std::string_view key, std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc::result_out_of_range) {
    fail<InputError>("{} is too large: {} overflows 64 bits", key, text);
  }
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::string size_text(Range range) { return range_text({range.min, range.max}); }

std::string value_text(const PresetKey& key) {
  return match(
      key.value, [](std::monostate) { return std::string(); },
      [](int64_t number) { return std::to_string(number); },
      [](const std::string& text) { return text; },
      [](const std::vector<std::string>& items) { return join(items, ","); });
}

}  // namespace

PresetWords::PresetWords(const Preset& preset, std::span<const std::string> words)
    : preset_(&preset) {
  const std::span<const std::string_view> keys = preset.keys;
  for (const std::string& word : words) {
    auto [key, value] = split_key(lower_case(word));
    if (key.ends_with("dtype")) value = join(split(value, ','), ",", own_type_name);
    if (std::ranges::find(keys, key) == keys.end()) {
      fail<InputError>("unknown key '{}'; {} takes {}", key, preset.name, join(keys, ", "));
    }
    if (!values_.emplace(key, value).second) fail<InputError>("{} is given twice", key);
  }
}

std::optional<std::string> PresetWords::text(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

std::optional<int64_t> PresetWords::number(std::string_view key) const {
  const std::optional<std::string> value = text(key);
  if (!value) return std::nullopt;
  if (const std::optional<int64_t> number = parse_decimal(key, *value)) return number;
  fail<InputError>("{} must be a decimal number, not '{}'", key, *value);
}

std::optional<Size> PresetWords::size(std::string_view key) const {
  const std::optional<std::string> value = text(key);
  if (!value) return std::nullopt;
  return parse_size(key, *value);
}

void PresetWords::require(std::string_view key) const {
  if (values_.contains(key)) return;
  std::vector<std::string_view> missing;
  std::ranges::copy_if(preset_->keys.first(preset_->required), std::back_inserter(missing),
                       [&](std::string_view one) { return !values_.contains(one); });
  fail<InputError>("{} needs the key{} {}", preset_->name, missing.size() > 1 ? "s" : "",
                   join(missing, ", "));
}

Size PresetWords::required_size(std::string_view key) const {
  require(key);
  return size(key).value();
}

std::vector<std::string> PresetWords::list(std::string_view key) const {
  const std::string value = text(key).value_or("");
  if (value.empty()) return {};
  const std::vector<std::string_view> items = split(value, ',');
  return {items.begin(), items.end()};
}

std::vector<int64_t> PresetWords::numbers(std::string_view key) const {
  const std::optional<std::string> value = text(key);
  if (!value) return {};
  std::vector<int64_t> numbers;
  for (const std::string_view item : split(*value, 'x')) {
    const std::optional<int64_t> number = parse_decimal(key, item);
    if (!number)
      fail<InputError>("{} takes decimal numbers, as in 2 or 2x1, not '{}'", key, *value);
    numbers.push_back(*number);
  }
  return numbers;
}

std::pair<std::string, std::string> split_key(std::string_view word) {
  const size_t equals = word.find('=');
  if (equals == std::string_view::npos) fail<InputError>("expected key=value, not '{}'", word);
  return {std::string(word.substr(0, equals)), std::string(word.substr(equals + 1))};
}

Size parse_size(std::string_view key, std::string_view text, int64_t most) {
  const size_t dots = text.find("..");
  const std::optional<int64_t> min = parse_decimal(key, text.substr(0, dots));
  const std::optional<int64_t> max =
      dots == std::string_view::npos ? min : parse_decimal(key, text.substr(dots + 2));
  if (!min || !max) {
    fail<InputError>("{} must be a decimal number or a range such as 1..4096, not '{}'", key, text);
  }
  const Size size = Range{*min, *max};
  check_size(key, size, most);
  return size;
}

NamedSizes parse_named_sizes(std::span<const std::string> words) {
  NamedSizes sizes;
  for (const std::string& word : words) {
    const auto [name, value] = split_key(word);
    if (!sizes.emplace(name, parse_size(name, value)).second) {
      fail<InputError>("{} is given twice", name);
    }
  }
  return sizes;
}

void check_size(std::string_view key, const Size& size, int64_t most) {
  const std::string text = size_text(size.range);
  if (size.range.min < 0) fail<InputError>("{} cannot be negative, but is {}", key, text);
  if (size.range.max < size.range.min) fail<InputError>("the range {} of {} is empty", text, key);
  if (size.range.max > most) {
    fail<InputError>("{}={} is too large: a size is at most {}", key, text, most);
  }
}

DType type_among(std::span<const DType> types, std::string_view key, std::string_view name) {
  const auto spelling = [](DType type) { return to_string(type); };
  const auto found = std::ranges::find(types, name, spelling);
  if (found == types.end()) {
    fail<InputError>("{} cannot be '{}'; it takes {}", key, name, join(types, ", ", spelling));
  }
  return *found;
}

std::string size_definition(const Size& size) {
  return (size.range.min == size.range.max ? "= " : "in ") + size_text(size.range);
}

PresetKey size_key(std::string name, const std::optional<Size>& size) {
  if (!size) return {std::move(name)};
  if (size->range.min == size->range.max) return {std::move(name), size->range.min};
  return {std::move(name), size_text(size->range)};
}

std::vector<std::string> sorted_allowances(const std::vector<std::string>& names) {
  Allowances allowances;
  for (const std::string& name : names) grant(allowances, name);
  return names_of(allowances);
}

Workload::Impl make_line(std::string op, const std::vector<ShownKey>& keys) {
  Workload::Impl impl{.text = op, .op = std::move(op)};
  for (const auto& [key, shown] : keys) {
    const std::string value = value_text(key);
    if (shown && !value.empty()) impl.text += fmt::format(" {}={}", key.name, value);
    impl.keys.push_back(key);
  }
  return impl;
}

Workload::Impl make_preset(std::string op, const std::vector<ShownKey>& keys,
                           std::string_view program) {
  Workload::Impl impl = make_line(std::move(op), keys);
  // An error's line and column are left out: the user never saw this text.
  impl.program = translate(program);
  impl.source = program;
  // Its program declares the sizes in the order in which its line has them.
  impl.sizes_in_line.resize(impl.program.sizes.size());
  std::iota(impl.sizes_in_line.begin(), impl.sizes_in_line.end(), 0);
  impl.canonical = canonical_text(impl.program);
  return impl;
}

std::string describe_presets() {
  return join(kPresets, "\n", [](const Preset* preset) {
    return fmt::format("  {0} {1} [{2}]\n    as in: {0} {3}", preset->name,
                       join(preset->keys.first(preset->required), " "),
                       join(preset->keys.subspan(preset->required), " "), preset->example);
  });
}

const Preset& preset_named(std::string_view name) {
  if (const Preset* preset = find_preset(name)) return *preset;
  fail<InputError>("unknown preset '{}'; the presets are: {}", name,
                   join(kPresets, ", ", &Preset::name));
}

bool is_preset(std::string_view name) { return find_preset(name) != nullptr; }

bool is_preset_key(std::string_view key) {
  return std::ranges::any_of(kPresets, [&](const Preset* preset) {
    return std::ranges::find(preset->keys, key) != preset->keys.end();
  });
}

Workload parse_preset(std::span<const std::string> words) {
  const Preset& preset = preset_named(words.front());
  return preset.make(PresetWords(preset, words.subspan(1)));
}

}  // namespace tilewright
