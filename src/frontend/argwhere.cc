// The `argwhere` preset (docs/workloads.md).

#include <array>

#include "frontend/shapes.h"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 3> kArgwhereKeys{"shape", "capacity", "dtype"};

/// An extent cannot be a product of sizes, so with several ranges it is their largest product.
Index elements_of(const std::vector<Index>& shape) {
  int64_t fixed = 1;
  int64_t most = 1;
  std::vector<Index> ranged;
  for (const Index& extent : shape) {
    most *= extent.range().max;
    fixed *= extent.as_constant().value_or(1);
    if (!extent.as_constant()) ranged.push_back(extent);
  }
  return ranged.size() == 1 ? ranged.front() * fixed : most;
}

Workload parse_argwhere(const PresetWords& given) {
  given.require("shape");
  Argwhere keys{.shape = parse_shape(given, "shape"), .dtype = parse_element_type(given)};
  if (const std::optional<std::string> text = given.text("capacity")) {
    keys.capacity = parse_size("capacity", *text, syntax::kMaxElements);
  }
  return argwhere(keys);
}

}  // namespace

Workload argwhere(const Argwhere& keys) {
  check_shape("shape", keys.shape);
  if (keys.capacity) check_size("capacity", *keys.capacity, syntax::kMaxElements);
  Signature signature;
  const std::vector<Index> shape = signature.extents(keys.shape);
  const Index elements = elements_of(shape);
  const Index capacity = keys.capacity ? signature.extent("Capacity", *keys.capacity) : elements;
  signature.add("X", keys.dtype, shape, BufferRole::kInput);
  signature.add("out", i64, {capacity, std::ssize(shape)}, BufferRole::kOutput);
  signature.add("count", i64, {}, BufferRole::kOutput);

  Argwhere full = keys;
  if (const std::optional<int64_t> fixed = capacity.as_constant()) full.capacity = *fixed;
  Workload::Impl line =
      make_line("argwhere", {{{"shape", shape_text(keys.shape)}},
                             {size_key("capacity", full.capacity), capacity != elements},
                             {{"dtype", std::string(to_string(keys.dtype))}}});
  line.argwhere = std::move(full);
  return std::move(signature).finish(
      std::move(line), {}, "argwhere",
      "# count is the number of the elements of X that are not zero.\n"
      "# The first rows of out are their coordinates, in row-major order, as far as they fit.\n");
}

constinit const Preset kArgwherePreset{"argwhere", kArgwhereKeys, 1, "shape=1024x1024 dtype=bool",
                                       parse_argwhere};

}  // namespace tilewright
