#pragma once

#include <vector>

#include "runtime/executable.h"
#include "runtime/gpu.h"
#include "runtime/map_layout.h"
#include "runtime/size_formulas.h"

namespace tilewright {

/// A tensor map, with its expressions among a kernel's formulas.
struct MapFormulas {
  MapLayout layout;
  std::vector<SizeFormulas::Slot> extents;
  std::vector<SizeFormulas::Slot> pitches;
  std::vector<SizeFormulas::Slot> box;
};

/// A plan whose kernels are loaded on a GPU.
class Runner final : public Executable {
 public:
  /// `binary` is the plan's source, compiled. Throws InputError if the card cannot run it.
  Runner(const Context& context, kir::Plan plan, const Binary& binary);

  void launch(const Arguments& arguments) const override;
  void copy(void* to, const void* from, int64_t bytes, CUstream_st* stream) const override;
  void wait_for(CUstream_st* stream) const override;

 private:
  struct LoadedKernel {
    Function function;
    SizeFormulas formulas;
    SizeFormulas::Slot ctas{};
    std::vector<MapFormulas> maps;
  };

  void* address_of(const kir::Memory& memory, const Arguments& arguments) const;
  void launch(size_t position, const Arguments& arguments) const;

  Context context_;
  Module module_;
  std::vector<LoadedKernel> kernels_;
};

}  // namespace tilewright
