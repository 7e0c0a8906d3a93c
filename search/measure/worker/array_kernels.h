// Filling and comparing tensors on the device, where 100 MB take well under a millisecond.
#pragma once

#include <map>
#include <string>

#include "runtime/device_tensor.h"
#include "search/measure/accuracy.h"
#include "search/measure/check.h"

namespace tilewright::worker {

class ArrayKernels {
 public:
  static std::string source();

  /// `binary` is `source()`, compiled. All work goes to `stream`.
  ArrayKernels(const Stream& stream, const Binary& binary);

  /// Sets the elements of the tensor at each of `places` by repeating `pattern`, in row-major
  /// order.
  void repeat(const Tensor& pattern, const Placement& placement,
              std::span<std::byte* const> places) const;

  /// Compares two tensors of one placement, and poisons the elements of `actual` that are right.
  Difference cross_off(const DeviceTensor& actual, const DeviceTensor& expected,
                       Tolerance tolerance, std::byte poison);

  /// The bytes of a tensor, its gaps and its guards that hold anything else.
  int64_t count_unpoisoned(const DeviceTensor& tensor, std::byte poison) const;

 private:
  struct Tally;

  template <typename... Parameters>
  void launch(const Function& function, int64_t items, Parameters... parameters) const;
  template <typename... Parameters>
  Tally tally(const Function& function, int64_t items, Parameters... parameters) const;
  const std::byte* value_table(DType type);
  double element(const DeviceTensor& tensor, int64_t position) const;

  const Stream& stream_;
  Module module_;
  Function repeat_;
  Function cross_off_;
  Function count_unpoisoned_;
  DeviceMemory tally_;
  std::map<DType, DeviceMemory> value_tables_;
};

}  // namespace tilewright::worker
