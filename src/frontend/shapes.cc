#include "frontend/shapes.h"

#include <algorithm>
#include <array>

#include "frontend/allowances.h"
#include "frontend/canonical.h"
#include "frontend/ranges.h"
#include "frontend/text_file.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright {

std::vector<Size> parse_shape(const PresetWords& given, std::string_view key) {
  std::vector<Size> shape;
  if (const std::optional<std::string> text = given.text(key)) {
    if (text->empty()) fail<InputError>("{} takes a shape, as in 200x500", key);
    for (const std::string_view extent : split(*text, 'x')) {
      shape.push_back(parse_size(key, extent, syntax::kMaxElements));
    }
  }
  return shape;
}

void check_shape(std::string_view key, const std::vector<Size>& shape) {
  constexpr size_t kMaxRank = 8;
  if (shape.empty() || shape.size() > kMaxRank) {
    fail<InputError>("{} must have 1 to {} axes, but has {}", key, kMaxRank, shape.size());
  }
  int64_t elements = 1;
  for (const Size& size : shape) {
    check_size(key, size, syntax::kMaxElements);
    if (size.range.max > syntax::kMaxElements / elements) {
      fail<InputError>("{}={} is too large: a tensor spans at most {} elements", key,
                       shape_text(shape), syntax::kMaxElements);
    }
    elements *= std::max<int64_t>(size.range.max, 1);
  }
}

std::string shape_text(const std::vector<Size>& shape) {
  return join(shape, "x",
              [](const Size& size) { return range_text({size.range.min, size.range.max}); });
}

DType parse_element_type(const PresetWords& given) {
  constexpr std::array kTypes{f16, bf16, f32, e4m3, e5m2, i8, u8, i32, i64, DType::kBool};
  return type_among(kTypes, "dtype", given.text("dtype").value_or("f16"));
}

Index Signature::extent(std::string name, const Size& size) {
  if (size.range.min == size.range.max) return size.range.min;
  return repeated(
      program_.sizes.emplace_back(std::move(name), Interval{size.range.min, size.range.max}));
}

std::vector<Index> Signature::extents(const std::vector<Size>& shape) {
  return map_to_vector(shape, [&](const Size& size) {
    return extent(fmt::format("D{}", &size - shape.data()), size);
  });
}

Index Signature::repeated(const Index& extent) {
  if (const std::optional<Var> size = extent.as_var()) {
    sizes_in_line_.push_back(std::ranges::find(program_.sizes, *size) - program_.sizes.begin());
  }
  return extent;
}

void Signature::add(std::string name, DType type, std::vector<Index> shape, BufferRole role) {
  program_.add({.name = std::move(name), .type = type, .shape = std::move(shape), .role = role});
}

Workload Signature::finish(Workload::Impl line, const std::vector<std::string>& allow,
                           std::string_view identity, std::string_view meaning) && {
  for (const std::string& name : allow) grant(program_.allow, name);
  for (const Var& size : program_.sizes) {
    line.source += fmt::format("size {} in {}\n", size.name(), range_text(size.range()));
  }
  for (const auto& buffer : program_.buffers) {
    line.source += fmt::format(
        "{} {}: {}[{}]\n", buffer->role == BufferRole::kInput ? "input" : "output", buffer->name,
        to_string(buffer->type),
        join(buffer->shape, ", ", [](const Index& extent) { return to_string(extent); }));
  }
  line.source += meaning;
  if (!allow.empty()) line.source += fmt::format("allow {}\n", join(allow, ", "));
  line.canonical = fmt::format("{}operator {}\n", canonical_text(program_), identity);
  line.program = std::move(program_);
  line.sizes_in_line = std::move(sizes_in_line_);
  return make_workload(std::move(line));
}

}  // namespace tilewright
