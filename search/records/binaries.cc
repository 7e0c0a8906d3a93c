#include "search/records/binaries.h"

#include <memory>
#include <mutex>

#include "search/records/queries.h"
#include "support/log.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// What follows the compiler's name in the recipe of a CPU's candidate.
std::string c_flags_and_source(const Candidate& candidate) {
  return " " + join(c_flags(candidate.plan.arch), " ") + "\n" + candidate.source;
}

/// Says why, if it may not.
bool may_run(const std::optional<StoredBinary>& binary, const Store& store, Trust trust) {
  if (!binary) return false;
  if (binary->provenance == Provenance::kDamaged) {
    log(LogLevel::kWarning,
        "machine code in {} is damaged, or has no checksum, so it is compiled anew; `tune` stores "
        "it again",
        store.path().string());
    return false;
  }
  if (binary->provenance == Provenance::kOwn || trust == Trust::kAnyCode) return true;
  log(LogLevel::kInfo,
      "machine code in {} is not from this user's tuning, so it is compiled anew; it is loaded "
      "only where the database is named, as with --db",
      store.path().string());
  return false;
}

}  // namespace

std::string recipe_of(const Candidate& candidate) {
  return compiler_of(candidate.plan.arch) + "\n" + candidate.source;
}

DesignSpace with_stored_binaries(DesignSpace space, const Store& store, Trust trust) {
  // The pieces of a range are built at once, and a store serves one thread at a time.
  space.compile = [compile = std::move(space.compile), &store, trust,
                   turn = std::make_shared<std::mutex>()](Candidate& candidate) {
    const std::string recipe = recipe_of(candidate);
    std::unique_lock lock(*turn);
    std::optional<StoredBinary> stored = store.binary(recipe);
    lock.unlock();
    try {
      if (!may_run(stored, store, trust)) return compile(candidate);
    } catch (const NoCompiler&) {
      lock.lock();
      stored = store.binary_ending(source_hash(candidate), c_flags_and_source(candidate));
      if (!may_run(stored, store, trust)) throw;
    }
    candidate.binary = {.image = std::move(stored->image),
                        .ptx = std::move(stored->ptx),
                        .arch = candidate.plan.arch};
  };
  return space;
}

void keep_binary(const DesignSpace& space, Store& store, const Candidate& candidate) {
  const Binary& binary = candidate.binary;
  std::string recipe = recipe_of(candidate);
  if (binary.image.empty()) return;
  const std::optional<StoredBinary> held = store.binary(recipe);
  if (held && held->provenance == Provenance::kOwn) return;
  store.add_binary(subject_of(space),
                   {std::move(recipe), binary.image, binary.ptx, source_hash(candidate)});
}

}  // namespace tilewright
