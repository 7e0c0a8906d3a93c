#include "runtime/runner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>

#include "ir/target.h"
#include "runtime/driver.h"

namespace tilewright {
namespace {

template <typename Number, typename Source, typename Convert = std::identity>
std::array<Number, kMaxMapRank> as_array(const std::vector<Source>& list, Convert convert = {}) {
  std::array<Number, kMaxMapRank> numbers{};
  for (size_t i = 0; i < list.size(); ++i) numbers[i] = static_cast<Number>(convert(list[i]));
  return numbers;
}

MapFormulas formulas_of(const kir::TensorMapInfo& recipe, SizeFormulas& formulas) {
  MapFormulas map{layout_of(recipe)};
  for (const kir::Expr& extent : map.layout.extents) map.extents.push_back(formulas.add(extent));
  for (const kir::Expr& pitch : map.layout.pitches) map.pitches.push_back(formulas.add(pitch));
  for (const kir::Expr& side : map.layout.box) map.box.push_back(formulas.add(side));
  return map;
}

void encode(CUtensorMap& map, const MapFormulas& formulas, const std::string& name, void* address,
            SizeFormulas::Values& values) {
  const MapLayout& layout = formulas.layout;
  const auto value = [&](SizeFormulas::Slot slot) { return values[slot]; };
  const size_t rank = layout.extents.size();
  const auto extents = as_array<cuuint64_t>(formulas.extents, value);
  const auto pitches = as_array<cuuint64_t>(formulas.pitches, value);
  const auto box = as_array<cuuint32_t>(formulas.box, value);
  const auto encode_by = [&](const auto& function, auto... shape) {
    function(
        &map, static_cast<CUtensorMapDataType>(layout.type), static_cast<cuuint32_t>(rank), address,
        extents.data(), pitches.data(), shape..., as_array<cuuint32_t>(layout.steps).data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE, static_cast<CUtensorMapSwizzle>(layout.swizzle),
        static_cast<CUtensorMapL2promotion>(layout.promotion), CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  const auto call = [&] {
    if (layout.pixels == 0) return encode_by(driver().cuTensorMapEncodeTiled, box.data());
    encode_by(driver().cuTensorMapEncodeIm2col, as_array<int>(layout.lower).data(),
              as_array<int>(layout.upper).data(), box[0], static_cast<cuuint32_t>(layout.pixels));
  };
  explained(call, "{} at {}: innermost first, extents {}, byte strides {}, box {}; swizzle mode {}",
            name, address, fmt::join(extents.data(), extents.data() + rank, "x"),
            fmt::join(pitches.data(), pitches.data() + rank - 1, ","),
            fmt::join(box.data(), box.data() + rank, "x"), layout.swizzle);
}

}  // namespace

Runner::Runner(const Context& context, kir::Plan plan, const Binary& binary)
    : Executable(std::move(plan)), context_(context), module_(context, binary) {
  for (const kir::Kernel& kernel : this->plan().kernels) {
    LoadedKernel loaded{module_.function(kernel.name, kernel.threads, kernel.shared_bytes),
                        SizeFormulas(this->plan().sizes)};
    loaded.function.dependent_launch = kernel.dependent_launch;
    // First, since the maps of an empty grid may have no meaning.
    loaded.ctas = loaded.formulas.add(kernel.ctas);
    for (const kir::TensorMap& map : kernel.maps) {
      loaded.maps.push_back(formulas_of(*map, loaded.formulas));
    }
    kernels_.push_back(std::move(loaded));
  }
}

void Runner::launch(const Arguments& arguments) const {
  check_arguments(plan(), arguments);
  const ContextScope scope(context_.unless_one_is_current());
  if (arguments.shares_with_capture) module_.share_with_capture(arguments.stream);
  for (size_t i = 0; i < kernels_.size(); ++i) {
    if (arguments.runs(plan().kernels[i])) launch(i, arguments);
  }
}

void Runner::copy(void* to, const void* from, int64_t bytes, CUstream_st* stream) const {
  const ContextScope scope(context_.unless_one_is_current());
  driver().cuMemcpyDtoDAsync(std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from),
                             bytes, stream);
}

void Runner::wait_for(CUstream_st* stream) const {
  const ContextScope scope(context_.unless_one_is_current());
  driver().cuStreamSynchronize(stream);
}

void* Runner::address_of(const kir::Memory& memory, const Arguments& arguments) const {
  const auto global = std::ranges::find(plan().globals, memory, &kir::Global::memory);
  ensure(global != plan().globals.end(), "a kernel's global arrays are in its plan");
  return Executable::address_of(global - plan().globals.begin(), arguments);
}

void Runner::launch(size_t position, const Arguments& arguments) const {
  const kir::Kernel& kernel = plan().kernels[position];
  const LoadedKernel& loaded = kernels_[position];
  // The parameters of all but the largest kernels stay off the heap.
  std::array<std::byte, 4096> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  SizeFormulas::Values values(loaded.formulas, arguments.sizes, &arena);
  const int64_t ctas = values[loaded.ctas];
  if (ctas == 0) return;

  std::pmr::vector<CUtensorMap> maps(kernel.maps.size(), &arena);
  std::pmr::vector<void*> addresses(kernel.globals.size(), &arena);
  std::pmr::vector<int64_t> sizes(arguments.sizes.begin(), arguments.sizes.end(), &arena);
  std::pmr::vector<void*> parameters(&arena);
  parameters.reserve(maps.size() + addresses.size() + sizes.size());

  for (size_t i = 0; i < maps.size(); ++i) {
    const kir::Memory& memory = kernel.maps[i]->memory;
    encode(maps[i], loaded.maps[i], memory->name, address_of(memory, arguments), values);
    parameters.push_back(&maps[i]);
  }
  for (size_t i = 0; i < addresses.size(); ++i) {
    addresses[i] = address_of(kernel.globals[i], arguments);
    parameters.push_back(static_cast<void*>(&addresses[i]));
  }
  // The driver copies as many bytes as a parameter has, so an i32 gets the low half.
  static_assert(std::endian::native == std::endian::little);
  for (int64_t& size : sizes) parameters.push_back(&size);

  loaded.function.launch(ctas, parameters, arguments.stream);
}

}  // namespace tilewright
