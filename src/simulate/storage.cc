#include "simulate/storage.h"

#include <algorithm>
#include <utility>

namespace tilewright::simulator {
namespace {

/// One access of one element, to be compared with those before it.
struct Touch {
  const Array& array;
  int64_t offset;
  const Accessor& accessor;
  std::string_view verb;

  std::string describe() const {
    return fmt::format("{} {} {}", accessor.describe(), verb, array.element_name(offset));
  }

  void require_after(const Event& earlier, std::string_view noun) const {
    const Mask lanes = accessor.unordered(earlier);
    if (lanes == 0) return;
    const std::string other = accessor.agents->describe({earlier.cluster, earlier.base, lanes});
    if (accessor.agents->is_thread(earlier.base)) {
      report(Fault::kRace, "{} with no synchronisation after the {} by {}", describe(), noun,
             other);
    }
    report(Fault::kRace, "{} while the {} by {} may be in flight", describe(), noun, other);
  }

  void require_after_write(const Event& earlier) const {
    if (earlier.lanes == 0) return;
    require_after(earlier, "write");
    Agents& agents = *accessor.agents;
    if (!agents.is_proxied(accessor.event.base) || agents.is_proxied(earlier.base)) return;
    // The IR's proxy fence covers shared memory alone.
    const bool is_shared = array.memory->scope == Scope::kShared;
    if (!agents.is_thread(earlier.base)) {
      if (is_shared && (*accessor.known)[Agents::fenced(earlier.agent())] >= earlier.time) return;
      report(Fault::kRace, "{}, but no proxy fence follows the landing of {}", describe(),
             agents.describe(earlier));
    }
    if (!is_shared || !accessor.is_fenced(earlier, agents.proxy_fences(earlier.agent()))) {
      report(Fault::kRace, "{}, but {} ran no proxy fence between writing it and synchronising",
             describe(), agents.describe(earlier));
    }
  }
};

}  // namespace

std::string Array::element_name(int64_t offset) const {
  return fmt::format("{}[{}]", memory->name, offset);
}

void Storage::watch(int64_t granule) {
  granule_bits_ = std::countr_zero(static_cast<std::uint64_t>(granule));
  writes_.assign(granule == 0 ? 0 : ceil_div(std::ssize(data_), granule), {});
  reads_.clear();
  atomics_.clear();
  published_.clear();
  free_reads_ = kEnd;
}

void Storage::poke(const Array& array, int64_t offset, Value value) {
  const int64_t first = array.first_byte(offset);
  for (int64_t byte = first; byte < first + array.width; ++byte, value.bits >>= 8) {
    data_[byte] = static_cast<std::byte>(value.bits);
    states_[byte] = value.poison ? State::kPoison : State::kWritten;
  }
}

Value Storage::read(const Array& array, int64_t offset, const Accessor& reader) {
  for (Record& history : histories(array, offset)) {
    const Touch touch{array, offset, reader, "reads"};
    touch.require_after_write(history.event);
    for_each_event(atomics_of(history),
                   [&](const Event& change) { touch.require_after(change, "atomic change"); });
    note_read(history, reader.event);
  }
  return peek(array, offset);
}

void Storage::write(const Array& array, int64_t offset, Value value, const Accessor& writer) {
  const Touch touch{array, offset, writer, "writes"};
  if (states_[array.first_byte(offset)] == State::kGap) {
    report(Fault::kOutOfBounds, "{}, which lies in a gap between the tensor's elements",
           touch.describe());
  }
  if (value.poison && array.is_callers) {
    report(Fault::kPoison, "{} with a value that depends on unwritten memory", touch.describe());
  }
  for (Record& history : histories(array, offset)) {
    for_each_event(&history, [&](const Event& read) { touch.require_after(read, "read"); });
    touch.require_after_write(history.event);
    forget_reads(history);
    history.event = writer.event;
    if (Record* changes = atomics_of(history)) {
      for_each_event(changes,
                     [&](const Event& change) { touch.require_after(change, "atomic change"); });
      forget_reads(*changes);
      published_.erase(array.first_byte(offset));
    }
  }
  poke(array, offset, value);
}

void Storage::note_atomic(const Array& array, int64_t offset, const Accessor& changer) {
  const Touch touch{array, offset, changer, "atomically changes"};
  atomics_.resize(writes_.size());
  for (Record& history : histories(array, offset)) {
    for_each_event(&history, [&](const Event& read) { touch.require_after(read, "read"); });
    touch.require_after_write(history.event);
    note_read(*atomics_of(history), changer.event);
  }
}

std::span<Storage::Record> Storage::histories(const Array& array, int64_t offset) {
  if (!is_watched()) return {};
  return std::span(writes_).subspan(array.first_byte(offset) >> granule_bits_,
                                    array.width >> granule_bits_);
}

void Storage::note_read(Record& history, const Event& event) {
  if (history.next != kEnd) {
    Event& last = reads_[history.next].event;
    // Lanes that read together share a record, and an agent's later read stands for its earlier.
    if (last.cluster == event.cluster && last.base == event.base &&
        (last.time == event.time || last.lanes == event.lanes)) {
      last.lanes |= event.lanes;
      last.time = event.time;
      return;
    }
  }
  if (free_reads_ == kEnd) {
    free_reads_ = static_cast<std::int32_t>(reads_.size());
    reads_.emplace_back();
  }
  const std::int32_t read = std::exchange(free_reads_, reads_[free_reads_].next);
  reads_[read] = {event, std::exchange(history.next, read)};
}

void Storage::forget_reads(Record& history) {
  while (history.next != kEnd) {
    const std::int32_t read = history.next;
    history.next = std::exchange(reads_[read].next, std::exchange(free_reads_, read));
  }
}

}  // namespace tilewright::simulator
