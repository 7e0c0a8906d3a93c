// Tensors on the device, between guard bytes that show a stray write.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "ir/plan.h"
#include "ir/tensor.h"
#include "runtime/gpu.h"

namespace tilewright {

/// What memory is filled with before a kernel writes it. Any one value may happen to be the right
/// result, but not both: the first is NaN in every float type and the second is finite, and as
/// integers they lie far apart.
inline constexpr std::array<std::byte, 2> kPoisons{std::byte{0xFF}, std::byte{0x5A}};

/// Where the elements of a global tensor lie, once the sizes are known.
struct Placement {
  std::string name;
  DType type{};
  std::vector<int64_t> shape;
  /// In elements.
  std::vector<int64_t> strides;

  /// The plan's tensors of one role, in order.
  static std::vector<Placement> of(const kir::Plan& plan, BufferRole role,
                                   std::span<const int64_t> sizes);
  static Placement flat(std::string name, DType type, int64_t elements);

  int64_t elements() const;
  /// The bytes from the first element to the last, gaps included.
  int64_t bytes() const;
  /// Where the element at a row-major position starts, in bytes from the first.
  int64_t byte_offset(int64_t position) const;
  /// The same elements in the same order, on as few axes as will do, and at least one.
  Placement merged() const;
};

/// Such as "C[3, 17]", for a row-major position.
std::string element_name(std::string_view tensor, std::span<const int64_t> shape, int64_t position);

class DeviceTensor {
 public:
  /// On each side. It keeps the allocation's alignment.
  static constexpr int64_t kGuardBytes = 16384;

  DeviceTensor(const Context& context, Placement placement);

  const Placement& placement() const { return placement_; }
  std::byte* data() const { return memory_.data() + kGuardBytes; }
  /// With the guards. Its size is a multiple of 16.
  const DeviceMemory& memory() const { return memory_; }

  /// Fills the elements, the gaps between them and the guards.
  void poison(const Stream& stream, std::byte value) const;
  /// Copies a tensor of this type and shape, leaving the first poison in the gaps and guards.
  void upload(const Stream& stream, const Tensor& tensor) const;

  struct Contents {
    Tensor tensor;
    /// How many bytes of the gaps and guards hold something other than the poison.
    int64_t stray_bytes = 0;
  };
  Contents download(const Stream& stream, std::byte poison) const;

  /// The message for a kernel that has changed so many bytes of the gaps and guards.
  std::string describe_strays(int64_t bytes) const;

 private:
  Placement placement_;
  DeviceMemory memory_;
};

}  // namespace tilewright
