// The `conv2d` preset (docs/workloads.md).

#include <algorithm>
#include <array>

#include "frontend/contraction.h"
#include "frontend/preset.h"
#include "frontend/syntax.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// How the filter moves along the height, or along the width.
struct SlidingAxis {
  std::string_view image_key;
  std::string_view filter_key;
  Range image;
  Range filter;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;

  /// The elements from the first that a filter covers to the last.
  int64_t window(int64_t taps) const { return dilation * (taps - 1) + 1; }
  int64_t most_positions() const {
    return (before + image.max + after - window(filter.min)) / stride + 1;
  }

  void check() const {
    if (filter.min < 1) fail<InputError>("{} must be at least 1", filter_key);
    if (window(filter.max) > before + image.min + after) {
      fail<InputError>(
          "the filter does not fit: {}={} spans {} elements, and {}={} has {} with its padding",
          filter_key, filter.max, window(filter.max), image_key, image.min,
          before + image.min + after);
    }
    check_size(fmt::format("padded {}", image_key), before + image.max + after);
  }

  /// The output's extent, from the names of the image's and the filter's.
  std::string positions(std::string_view image_name, std::string_view filter_name) const {
    const int64_t padding = before + after;
    const std::string room =
        fmt::format("{}{} - {}", image_name, padding > 0 ? fmt::format(" + {}", padding) : "",
                    dilation > 1 ? fmt::format("{} * ({} - 1) - 1", dilation, filter_name)
                                 : std::string(filter_name));
    return stride > 1 ? fmt::format("({}) / {} + 1", room, stride) : room + " + 1";
  }

  /// The index into the image, from the names of the iterators.
  std::string index(std::string_view position, std::string_view tap) const {
    const auto times = [](int64_t factor) {
      return factor > 1 ? fmt::format("{} * ", factor) : "";
    };
    return fmt::format("{}{} + {}{}{}", times(stride), position, times(dilation), tap,
                       before > 0 ? fmt::format(" - {}", before) : "");
  }
};

void check_elements(std::string_view tensor, const std::array<int64_t, 4>& shape) {
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent > syntax::kMaxElements / elements) {
      fail<InputError>("{} is too large: a tensor spans at most {} elements", tensor,
                       syntax::kMaxElements);
    }
    elements *= std::max<int64_t>(extent, 1);
  }
}

void check_groups(const Conv2d& keys) {
  if (keys.groups == 1) return;
  for (const auto& [key, size] : {std::pair{"c", keys.c}, {"k", keys.k}}) {
    if (size.range.min != size.range.max) {
      fail<InputError>("{} cannot be a range when there are groups", key);
    }
    if (size.range.min == 0 || size.range.min % keys.groups != 0) {
      fail<InputError>("{}={} is not a positive multiple of groups={}", key, size.range.min,
                       keys.groups);
    }
  }
}

/// The language would catch most of these too, but in terms of a text that the user never saw.
void check_geometry(const Conv2d& keys, const SlidingAxis& rows, const SlidingAxis& columns) {
  if (keys.layout != "nhwc" && keys.layout != "nchw") {
    fail<InputError>("layout cannot be '{}'; it takes nhwc, nchw", keys.layout);
  }
  const auto check_positive = [](std::string_view key, int64_t value) {
    if (value < 1) fail<InputError>("{} must be at least 1, but is {}", key, value);
    check_size(key, value);
  };
  check_positive("groups", keys.groups);
  check_groups(keys);
  for (const SlidingAxis& axis : {rows, columns}) {
    check_positive("stride", axis.stride);
    check_positive("dilation", axis.dilation);
    check_size("pad", axis.before);
    check_size("pad", axis.after);
    axis.check();
  }
  const int64_t n = keys.n.range.max;
  const int64_t c = keys.c.range.max;
  const int64_t k = keys.k.range.max;
  check_elements("X", {n, rows.image.max, columns.image.max, c});
  check_elements("W", {k, rows.filter.max, columns.filter.max, c / keys.groups});
  check_elements("Y", {n, rows.most_positions(), columns.most_positions(), k});
}

std::string conv2d_program(const Conv2d& keys, const SlidingAxis& rows, const SlidingAxis& columns,
                           const ContractionTypes& types) {
  // A tensor's four axes, in the order of the layout. A filter's are k, r, s and c.
  const auto list = [&](const std::string& outer, const std::string& height,
                        const std::string& width, const std::string& channel) {
    return join(keys.layout == "nchw" ? std::array{outer, channel, height, width}
                                      : std::array{outer, height, width, channel},
                ", ");
  };
  const std::string height = rows.positions("Height", "R");
  const std::string width = columns.positions("Width", "S");
  const std::string axes = list("n: N", "y: " + height, "x: " + width, "o: K");
  const OutputText output{
      *types.out, list("N", height, width, "K"), list("n", "y", "x", "o"), "", "K", "o"};
  const EpilogueText epilogue =
      write_epilogue(keys.epilogue, fmt::format("Sum[{}]", output.iterators), output);

  const bool is_grouped = keys.groups > 1;
  const std::string depth = is_grouped ? fmt::format("C / {}", keys.groups) : "C";
  const std::string channel =
      is_grouped ? fmt::format("o / (K / {}) * ({}) + c", keys.groups, depth) : "c";
  std::string pixel =
      fmt::format("X[{}]", list("n", rows.index("y", "r"), columns.index("x", "s"), channel));
  if (rows.before + rows.after + columns.before + columns.after > 0) {
    pixel = fmt::format("pad({}, 0)", pixel);
  }

  std::string text;
  for (const auto& [name, size] : {std::pair{"N", keys.n},
                                   {"Height", keys.h},
                                   {"Width", keys.w},
                                   {"C", keys.c},
                                   {"K", keys.k},
                                   {"R", keys.r},
                                   {"S", keys.s}}) {
    text += fmt::format("size {} {}\n", name, size_definition(size));
  }
  text +=
      fmt::format("input X: {}[{}]\n", to_string(types.first), list("N", "Height", "Width", "C"));
  text += fmt::format("input W: {}[{}]\n", to_string(types.second), list("K", "R", "S", depth));
  text += epilogue.inputs;
  text += fmt::format("let Sum: {}[{}] =\n  sum(r: R, s: S, c: {}) {} * W[{}]\n",
                      to_string(types.sum()), axes, depth, pixel, list("o", "r", "s", "c"));
  text += fmt::format("output Y: {}[{}] =\n  {}\n", to_string(output.type), axes, epilogue.value);
  if (!keys.allow.empty()) text += fmt::format("allow {}\n", join(keys.allow, ", "));
  return text;
}

/// The shortest spelling of numbers that are written `2`, `2x1` or `0x0x1x1`.
ShownKey repeating_key(std::string name, std::vector<int64_t> numbers, int64_t standard) {
  while (numbers.size() > 1) {
    const auto middle = numbers.begin() + std::ssize(numbers) / 2;
    if (!std::equal(numbers.begin(), middle, middle)) {
      const auto decimal = [](int64_t number) { return std::to_string(number); };
      return {{std::move(name), join(numbers, "x", decimal)}};
    }
    numbers.erase(middle, numbers.end());
  }
  return {{std::move(name), numbers[0]}, numbers[0] != standard};
}

HeightWidth parse_height_width(const PresetWords& given, std::string_view key) {
  const std::vector<int64_t> numbers = given.numbers(key);
  if (numbers.empty()) return 1;
  if (numbers.size() > 2) {
    fail<InputError>("{} takes one number, or height and width as in 2x1, not '{}'", key,
                     *given.text(key));
  }
  return {numbers.front(), numbers.back()};
}

Padding parse_padding(const PresetWords& given) {
  const std::vector<int64_t> numbers = given.numbers("pad");
  if (numbers.empty()) return 0;
  if (numbers.size() <= 2) return {numbers.front(), numbers.back()};
  if (numbers.size() == 4) return {numbers[0], numbers[1], numbers[2], numbers[3]};
  fail<InputError>(
      "pad takes one number, height and width as in 2x1, or top, left, bottom and right as in "
      "0x0x1x1, not '{}'",
      *given.text("pad"));
}

constexpr std::array<std::string_view, 16> kConv2dKeys{
    "n",   "h",        "w",      "c",     "k",         "r",      "s",        "stride",
    "pad", "dilation", "groups", "dtype", "out_dtype", "layout", "epilogue", "allow"};

Workload parse_conv2d(const PresetWords& given) {
  const ContractionTypes types = ContractionTypes::parse(given);
  return conv2d({.n = given.required_size("n"),
                 .h = given.required_size("h"),
                 .w = given.required_size("w"),
                 .c = given.required_size("c"),
                 .k = given.required_size("k"),
                 .r = given.required_size("r"),
                 .s = given.required_size("s"),
                 .stride = parse_height_width(given, "stride"),
                 .pad = parse_padding(given),
                 .dilation = parse_height_width(given, "dilation"),
                 .groups = given.number("groups").value_or(1),
                 .dtype = types.first,
                 .w_dtype = types.second,
                 .out_dtype = types.out,
                 .layout = given.text("layout").value_or(Conv2d{0, 0, 0, 0, 0, 0, 0}.layout),
                 .epilogue = given.list("epilogue"),
                 .allow = given.list("allow")});
}

}  // namespace

Workload conv2d(const Conv2d& keys) {
  std::vector<ShownKey> shown;
  for (const auto& [key, size] : {std::pair{"n", keys.n},
                                  {"h", keys.h},
                                  {"w", keys.w},
                                  {"c", keys.c},
                                  {"k", keys.k},
                                  {"r", keys.r},
                                  {"s", keys.s}}) {
    check_size(key, size);
    shown.push_back({size_key(key, size)});
  }
  ContractionTypes types{keys.dtype, keys.w_dtype.value_or(keys.dtype), keys.out_dtype};
  types.check();
  types.out = types.out.value_or(types.default_out());
  const auto& [stride, pad, dilation] = std::tie(keys.stride, keys.pad, keys.dilation);
  const SlidingAxis rows{
      "h", "r", keys.h.range, keys.r.range, stride.height, dilation.height, pad.top, pad.bottom};
  const SlidingAxis columns{
      "w", "s", keys.w.range, keys.s.range, stride.width, dilation.width, pad.left, pad.right};
  check_geometry(keys, rows, columns);

  Conv2d full = keys;
  full.w_dtype = types.second;
  full.out_dtype = types.out;
  full.allow = sorted_allowances(keys.allow);

  shown.insert(shown.end(), {repeating_key("stride", {stride.height, stride.width}, 1),
                             repeating_key("pad", {pad.top, pad.left, pad.bottom, pad.right}, 0),
                             repeating_key("dilation", {dilation.height, dilation.width}, 1),
                             repeating_key("groups", {keys.groups}, 1),
                             {{"dtype", types.operands_text()}},
                             {{"out_dtype", std::string(to_string(*types.out))},
                              types.out != types.default_out()},
                             {{"layout", keys.layout}},
                             {{"epilogue", keys.epilogue}},
                             {{"allow", full.allow}}});
  Workload::Impl impl = make_preset("conv2d", shown, conv2d_program(full, rows, columns, types));
  impl.conv2d = std::move(full);
  return make_workload(std::move(impl));
}

constinit const Preset kConv2dPreset{
    "conv2d", kConv2dKeys, 7, "n=8 h=56 w=56 c=64 k=64 r=3 s=3 stride=2 pad=1", parse_conv2d};

}  // namespace tilewright
