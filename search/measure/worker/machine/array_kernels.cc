#include "search/measure/worker/machine/array_kernels.h"

#include <algorithm>

#include "codegen/cuda.h"

namespace tilewright::worker {
namespace {

constexpr int64_t kMostCtas = 128 * Differences::kGroups;
constexpr int64_t kMostGathered = 16384;
constexpr int64_t kMostAxes = 32;

}  // namespace

Binary ArrayKernels::compile(int arch) { return compile_cuda(print_cuda(array_plan(arch)), arch); }

ArrayKernels::ArrayKernels(const Stream& stream, const Binary& binary)
    : stream_(stream),
      plan_(array_plan(binary.arch)),
      module_(stream.context(), binary),
      axes_(stream.context(), 2 * kMostAxes * byte_size(i64)),
      offsets_(stream.context(), kMostGathered * byte_size(i64)),
      results_(stream.context(), kMostGathered * byte_size(i64)) {
  for (const kir::Kernel& kernel : plan_.kernels) {
    functions_.push_back(module_.function(kernel.name, kernel.threads));
  }
}

ArrayScalars ArrayKernels::walk_over(const Placement& placement) const {
  const Placement merged = placement.merged();
  const int64_t rank = std::ssize(merged.shape);
  if (rank > kMostAxes) fail<Error>("'{}' has too many strided axes to check", merged.name);
  std::vector<int64_t> axes;
  for (int64_t axis = rank; axis-- > 0;) {
    axes.insert(axes.end(), {merged.shape[axis], merged.strides[axis]});
  }
  stream_.upload(axes_.data(), std::as_bytes(std::span(axes)));
  return {.items = merged.elements(), .rank = rank, .type = merged.type};
}

void ArrayKernels::launch(ArrayKernel which, const ArrayScalars& scalars,
                          Addresses addresses) const {
  if (scalars.items == 0) return;
  addresses[ArrayGlobal::kAxes] = axes_.data();
  addresses[ArrayGlobal::kResults] = results_.data();
  const kir::Kernel& kernel = plan_.kernels.at(static_cast<size_t>(which));
  std::vector<void*> parameters;
  for (const kir::Memory& memory : kernel.globals) {
    const auto global = std::ranges::find(plan_.globals, memory, &kir::Global::memory);
    parameters.push_back(static_cast<void*>(
        &addresses.at(static_cast<ArrayGlobal>(global - plan_.globals.begin()))));
  }
  // The driver copies as many bytes as a parameter has, so an i32 gets the low half.
  std::vector<int64_t> sizes = scalars.sizes();
  for (int64_t& size : sizes) parameters.push_back(&size);
  const ContextScope scope(stream_.context());
  functions_.at(static_cast<size_t>(which))
      .launch(std::min(ceil_div(scalars.items, kernel.threads), kMostCtas), parameters,
              stream_.handle());
}

void ArrayKernels::collect(ArrayKernel which, const ArrayScalars& scalars, Addresses addresses,
                           std::span<std::byte> results) const {
  stream_.fill(results_.data(), std::ssize(results), std::byte{0});
  launch(which, scalars, std::move(addresses));
  stream_.download(results, results_.data());
}

void ArrayKernels::repeat(const Tensor& pattern, const Placement& placement,
                          std::span<std::byte* const> places) const {
  const DeviceMemory block(stream_.context(), std::ssize(pattern.data));
  stream_.upload(block.data(), pattern.data);
  ArrayScalars scalars = walk_over(placement);
  scalars.period = pattern.elements();
  for (std::byte* place : places) {
    launch(ArrayKernel::kRepeat, scalars,
           {{ArrayGlobal::kSource, block.data()}, {ArrayGlobal::kTensor, place}});
  }
  stream_.synchronize();
}

std::vector<Scalar> ArrayKernels::gather(const std::byte* data, const Placement& placement,
                                         std::span<const int64_t> positions) {
  const Placement merged = placement.merged();
  std::vector<Scalar> values;
  while (values.size() < positions.size()) {
    std::vector<int64_t> words(std::min<size_t>(positions.size() - values.size(), kMostGathered));
    for (size_t i = 0; i < words.size(); ++i)
      words[i] = merged.byte_offset(positions[values.size() + i]);
    stream_.upload(offsets_.data(), std::as_bytes(std::span(words)));
    collect(ArrayKernel::kGather, {.items = std::ssize(words), .type = merged.type},
            {{ArrayGlobal::kSource, data}, {ArrayGlobal::kWords, offsets_.data()}},
            std::as_writable_bytes(std::span(words)));
    for (const int64_t bits : words)
      values.push_back({merged.type, static_cast<std::uint64_t>(bits)});
  }
  return values;
}

Differences ArrayKernels::compare(const std::byte* actual, const std::byte* expected,
                                  const Placement& placement, float typical) {
  ArrayScalars scalars = walk_over(placement);
  scalars.typical = typical;
  Differences found;
  collect(ArrayKernel::kCompare, scalars,
          {{ArrayGlobal::kSource, expected},
           {ArrayGlobal::kValues, value_table(placement.type)},
           {ArrayGlobal::kTensor, actual}},
          std::as_writable_bytes(std::span(&found, 1)));
  return found;
}

int64_t ArrayKernels::count_unpoisoned(const DeviceTensor& tensor, std::byte poison) const {
  int64_t count = 0;
  collect(ArrayKernel::kCountUnpoisoned,
          {.items = tensor.memory().size() / byte_size(i64), .poison = poison},
          {{ArrayGlobal::kWords, tensor.memory().data()}},
          std::as_writable_bytes(std::span(&count, 1)));
  return count;
}

void ArrayKernels::launch_unrelated() const {
  launch(ArrayKernel::kCountUnpoisoned, {.items = 1}, {{ArrayGlobal::kWords, offsets_.data()}});
}

const std::byte* ArrayKernels::value_table(DType type) {
  if (byte_size(type) > 2) return nullptr;
  const size_t count = size_t{1} << (8 * byte_size(type));
  const auto [entry, is_new] = value_tables_.try_emplace(
      type, stream_.context(), static_cast<int64_t>(count * sizeof(float)));
  if (is_new) {
    std::vector<float> values(count);
    for (size_t bits = 0; bits < count; ++bits) {
      values[bits] = static_cast<float>(Scalar{type, bits}.as_double());
    }
    stream_.upload(entry->second.data(), std::as_bytes(std::span(values)));
  }
  return entry->second.data();
}

}  // namespace tilewright::worker
