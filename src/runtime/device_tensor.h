// Tensors on the device, between guard bytes that show a stray write.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/plan.h"
#include "ir/tensor.h"
#include "runtime/device.h"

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
  /// Visits each run of adjacent elements, with its first byte in a dense tensor and in the placed
  /// one, and its length in bytes.
  void for_each_run(
      const std::function<void(int64_t dense, int64_t placed, int64_t bytes)>& visit) const;
  /// The same memory with the axes in reverse order.
  Placement transposed() const;

  /// These two copy between dense elements, from a row-major position on, and their places in a
  /// tensor whose first element is at `first`.
  void scatter(int64_t position, std::span<const std::byte> elements, std::byte* first) const;
  void gather(int64_t position, std::span<std::byte> elements, const std::byte* first) const;
};

/// The parts of a plan's outputs that a finished launch on `tensors` has written: all of each, but
/// for one with a Global::row_count.
std::vector<Placement> written_outputs(const Device& device, const kir::Plan& plan,
                                       std::span<void* const> tensors,
                                       std::span<const int64_t> sizes);

/// Such as "C[3, 17]", for a row-major position.
std::string element_name(std::string_view tensor, std::span<const int64_t> shape, int64_t position);

class DeviceTensor {
 public:
  /// On each side. It keeps the allocation's alignment.
  static constexpr int64_t kGuardBytes = 16384;

  /// The device must outlive it.
  DeviceTensor(const Device& device, Placement placement);

  const Placement& placement() const { return placement_; }
  std::byte* data() const { return memory_.data() + kGuardBytes; }
  /// With the guards. Its size is a multiple of 16.
  const DeviceMemory& memory() const { return memory_; }

  /// Fills the elements, the gaps between them and the guards.
  void poison(std::byte value) const;
  /// Copies a tensor of this type and shape, leaving the first poison in the gaps and guards.
  void upload(const Tensor& tensor) const;

  /// These two pass the host's address of the first element: on the CPU the tensor's own, so that
  /// nothing is copied. `write` leaves the first poison wherever `fill` puts nothing.
  void write(const std::function<void(std::byte* first)>& fill) const;
  void read(const std::function<void(const std::byte* first)>& look) const;
  /// How many bytes differ from the poison, in the guards and between or after the elements of
  /// `written`, which is this tensor's placement or its first rows. `first` is what `read` passes.
  int64_t count_strays(const std::byte* first, const Placement& written, std::byte poison) const;

  struct Contents {
    Tensor tensor;
    /// How many bytes of the gaps and guards hold something other than the poison.
    int64_t stray_bytes = 0;
  };
  Contents download(std::byte poison) const;

  /// The message for a kernel that has changed so many bytes of the gaps and guards.
  std::string describe_strays(int64_t bytes) const;

 private:
  const Device* device_;
  Placement placement_;
  DeviceMemory memory_;
};

}  // namespace tilewright
