#include "simulate/registers.h"

namespace tilewright::simulator {

void Registers::declare(const Array& array, Mask lanes) {
  elements_.resize(array.elements);
  for (Element& element : elements_) element.values.poison |= lanes;
}

const Values& Registers::read(const Array& array, int64_t offset) const {
  const Element& element = elements_[offset];
  if (element.lent_until > settled_) {
    report(Fault::kRace,
           "{} is accessed while an MMA may be using it: no wait that names {} has covered the MMA",
           array.element_name(offset), array.memory->name);
  }
  return element.values;
}

Values& Registers::write(const Array& array, int64_t offset) {
  read(array, offset);
  elements_[offset].needs_fence = true;
  return elements_[offset].values;
}

Values& Registers::lend(const Array& array, int64_t offset, Time time) {
  Element& element = elements_[offset];
  if (element.needs_fence) {
    report(Fault::kRace, "an MMA uses {}, but no MMA fence has named {} since it was written",
           array.element_name(offset), array.memory->name);
  }
  element.lent_until = time;
  return element.values;
}

void Registers::fence() {
  for (Element& element : elements_) element.needs_fence = false;
}

}  // namespace tilewright::simulator
