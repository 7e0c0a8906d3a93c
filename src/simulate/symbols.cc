#include "simulate/symbols.h"

#include "ir/target.h"

namespace tilewright::simulator {

Symbols::Symbols(const Launch& launch) : launch_(launch) {
  constexpr int64_t kSharedAlignment = 1024;
  for (const kir::Size& size : launch.plan.sizes) declare(size.variable);
  for (const Array& global : launch.arrays) arrays_.emplace(global.memory, global);
  for (const auto& [memory, byte_offset] : launch.kernel.shared) {
    const Array array{memory, memory->elements, byte_size(memory->type),
                      0,      byte_offset,      kSharedAlignment};
    if (byte_offset < 0 ||
        byte_offset + (array.elements * array.width) > launch.kernel.shared_bytes) {
      report(Fault::kOutOfBounds, "{} does not fit in the kernel's {} bytes of shared memory",
             memory->name, launch.kernel.shared_bytes);
    }
    if (!array.is_aligned(0, array.width)) {
      report(Fault::kMisaligned, "{} starts at byte {}", memory->name, byte_offset);
    }
    arrays_.emplace(memory, array);
  }
}

size_t Symbols::declare(const kir::Variable& variable) {
  return variables_.emplace(variable, variables_.size()).first->second;
}

size_t Symbols::slot(const kir::Variable& variable) const {
  const auto found = variables_.find(variable);
  if (found == variables_.end()) fail<Bug>("the variable {} is not declared", variable->name);
  return found->second;
}

const Array& Symbols::declare(const kir::Memory& registers) {
  const Array array{registers, registers->elements, byte_size(registers->type), register_arrays_,
                    0,         kWidestAccessBytes};
  const auto [entry, added] = arrays_.emplace(registers, array);
  if (added) ++register_arrays_;
  return entry->second;
}

const Array& Symbols::array(const kir::Memory& memory) const {
  const auto found = arrays_.find(memory);
  if (found == arrays_.end()) fail<Bug>("the memory {} is not declared", memory->name);
  return found->second;
}

void Symbols::mark_written(const kir::Memory& memory) {
  if (memory->scope != Scope::kGlobal) return;
  if (launch_.plan.globals[array(memory).slot].role == BufferRole::kInput) {
    report(Fault::kProtocol, "the input {} is written", memory->name);
  }
  written_.insert(memory);
}

}  // namespace tilewright::simulator
