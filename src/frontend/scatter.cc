// The `scatter` preset (docs/workloads.md).

#include <algorithm>
#include <array>

#include "frontend/shapes.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 8> kScatterKeys{"shape", "indices",     "axis",     "reduce",
                                                       "dtype", "index_dtype", "negative", "allow"};
constexpr std::array<std::string_view, 5> kReductions{"none", "add", "mul", "min", "max"};
constexpr std::array kIndexTypes{i32, i64};

bool is_same_size(const Size& a, const Size& b) {
  return a.range.min == b.range.min && a.range.max == b.range.max;
}

/// The keys with every default filled in, and an axis that is not negative.
Scatter completed(Scatter keys) {
  check_shape("shape", keys.shape);
  const int64_t rank = std::ssize(keys.shape);
  if (keys.axis < -rank || keys.axis >= rank) {
    fail<InputError>("axis={} is outside {}..{}, the axes of shape={}", keys.axis, -rank, rank - 1,
                     shape_text(keys.shape));
  }
  keys.axis = floor_mod(keys.axis, rank);
  if (std::ranges::count(kReductions, keys.reduce) == 0) {
    fail<InputError>("reduce cannot be '{}'; it takes {}", keys.reduce, join(kReductions, ", "));
  }
  if (keys.negative != "wrap" && keys.negative != "invalid") {
    fail<InputError>("negative cannot be '{}'; it takes wrap, invalid", keys.negative);
  }
  type_among(kIndexTypes, "index_dtype", to_string(keys.index_dtype));
  keys.allow = sorted_allowances(keys.allow);
  if (keys.indices.empty()) keys.indices = keys.shape;
  check_shape("indices", keys.indices);
  if (std::ssize(keys.indices) != rank) {
    fail<InputError>("indices={} must have as many axes as shape={}", shape_text(keys.indices),
                     shape_text(keys.shape));
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Size& own = keys.indices[axis];
    const Size& whole = keys.shape[axis];
    if (axis == keys.axis || is_same_size(own, whole) || own.range.max <= whole.range.min) continue;
    fail<InputError>("indices={} {} larger than shape={} on axis {}, and only axis={} allows that",
                     shape_text(keys.indices), own.range.min > whole.range.max ? "is" : "may be",
                     shape_text(keys.shape), axis, keys.axis);
  }
  return keys;
}

std::string scatter_meaning(const Scatter& keys) {
  std::vector<std::string> coordinates;
  coordinates.reserve(keys.shape.size());
  for (size_t axis = 0; axis < keys.shape.size(); ++axis) {
    coordinates.push_back(fmt::format("i{}", axis));
  }
  const std::string own = join(coordinates, ", ");
  coordinates[keys.axis] = fmt::format("indices[{}]", own);
  const std::string target = fmt::format("out[{}]", join(coordinates, ", "));
  std::string value = fmt::format("updates[{}]", own);
  if (keys.reduce != "none") value = fmt::format("{}({}, {})", keys.reduce, target, value);
  return fmt::format(
      "# out starts as data. Then, for each update in row-major order:\n#   {} = {}\n"
      "# status is 0, or 1 more than the position of the first index that is {}out of range.\n",
      target, value, keys.negative == "wrap" ? "" : "negative or ");
}

Workload parse_scatter(const PresetWords& given) {
  given.require("shape");
  return scatter({.shape = parse_shape(given, "shape"),
                  .indices = parse_shape(given, "indices"),
                  .axis = given.number("axis").value_or(0),
                  .reduce = given.text("reduce").value_or("none"),
                  .dtype = parse_element_type(given),
                  .index_dtype = type_among(kIndexTypes, "index_dtype",
                                            given.text("index_dtype").value_or("i64")),
                  .allow = given.list("allow"),
                  .negative = given.text("negative").value_or("wrap")});
}

}  // namespace

Workload scatter(const Scatter& keys) {
  const Scatter full = completed(keys);
  Signature signature;
  const std::vector<Index> shape = signature.extents(full.shape);
  // A range that is given for the indices on the axis is a size of their own.
  const Range length = full.indices[full.axis].range;
  const bool shows_indices = !std::ranges::equal(full.indices, full.shape, is_same_size) ||
                             (!keys.indices.empty() && length.min != length.max);
  std::vector<Index> indices = shape;
  for (int64_t axis = 0; shows_indices && axis < std::ssize(shape); ++axis) {
    indices[axis] = axis != full.axis && is_same_size(full.indices[axis], full.shape[axis])
                        ? signature.repeated(shape[axis])
                        : signature.extent(fmt::format("I{}", axis), full.indices[axis]);
  }
  signature.add("data", full.dtype, shape, BufferRole::kInput);
  signature.add("indices", full.index_dtype, indices, BufferRole::kInput);
  signature.add("updates", full.dtype, indices, BufferRole::kInput);
  signature.add("out", full.dtype, shape, BufferRole::kOutput);
  signature.add("status", i64, {}, BufferRole::kOutput);

  const bool wraps = full.negative == "wrap";
  Workload::Impl line =
      make_line("scatter", {{{"shape", shape_text(full.shape)}},
                            {{"indices", shape_text(full.indices)}, shows_indices},
                            {{"axis", full.axis}},
                            {{"reduce", full.reduce}},
                            {{"dtype", std::string(to_string(full.dtype))}},
                            {{"index_dtype", std::string(to_string(full.index_dtype))}},
                            {{"negative", full.negative}, !wraps},
                            {{"allow", full.allow}}});
  line.scatter = full;
  return std::move(signature).finish(
      std::move(line), full.allow,
      fmt::format("scatter {} {}{}", full.axis, full.reduce, wraps ? "" : " nonnegative"),
      scatter_meaning(full));
}

constinit const Preset kScatterPreset{"scatter", kScatterKeys, 1,
                                      "shape=8192x512 axis=1 reduce=add", parse_scatter};

}  // namespace tilewright
