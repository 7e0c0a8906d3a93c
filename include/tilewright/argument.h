#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/error.h"

namespace tilewright {
namespace detail {

// DLPack's structs are known by their members, so that any version of dlpack.h serves, and a
// program that passes addresses needs none.
template <typename T>
concept DlTensor = requires(const T& tensor) {
  tensor.byte_offset;
  tensor.device.device_type;
  tensor.dtype.lanes;
};
template <typename T>
concept DlManagedTensor = DlTensor<decltype(T::dl_tensor)>;

/// What a DLTensor says of itself, in DLPack's codes.
struct Described {
  int device_type = 0;
  int device_id = 0;
  int type_code = 0;
  int bits = 0;
  int lanes = 0;
  int rank = 0;
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;
  /// Those of a DLManagedTensorVersioned.
  std::uint64_t flags = 0;
};

}  // namespace detail

/// A tensor at a launch. It owns nothing.
class Argument {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  /// The address of its first element, on the kernel's device.
  Argument(const void* address) : address_(address) {}

  /// A DLTensor, a DLManagedTensor or a DLManagedTensorVersioned, or a pointer to one. A launch
  /// checks its type, shape, strides and device, and that an output is neither read-only nor a
  /// copy.
  template <detail::DlTensor Tensor>
  Argument(const Tensor& tensor)
      : address_(static_cast<const char*>(tensor.data) + tensor.byte_offset),
        described_({static_cast<int>(tensor.device.device_type), tensor.device.device_id,
                    tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes, tensor.ndim,
                    tensor.shape, tensor.strides}) {}
  template <detail::DlManagedTensor Managed>
  Argument(const Managed& managed) : Argument(managed.dl_tensor) {
    if constexpr (requires { managed.flags; }) described_->flags = managed.flags;
  }
  template <typename Tensor>
    requires detail::DlTensor<Tensor> || detail::DlManagedTensor<Tensor>
  Argument(Tensor* tensor)
      : Argument(tensor != nullptr ? *tensor : throw InputError("a DLPack tensor is null")) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Kernel;

  const void* address_;
  std::optional<detail::Described> described_;
};

}  // namespace tilewright
