// The store's machine code.

#include <bit>

#include "database/seal.h"
#include "database/store.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::int64_t key_of_recipe(const std::string& recipe) {
  return std::bit_cast<std::int64_t>(stable_hash(recipe));
}

/// The first with the best provenance, among the binaries whose recipe has that ending.
std::optional<StoredBinary> soundest_binary(const sql::Connection& file, std::string_view condition,
                                            sql::Parameters parameters, std::string_view ending) {
  sql::Rows rows =
      file.query(fmt::format("SELECT recipe, image, ptx, source_hash FROM binaries WHERE {} "
                             "ORDER BY rowid DESC",
                             condition),
                 parameters);
  std::optional<StoredBinary> best;
  while (rows.next()) {
    if (!rows.text(0).ends_with(ending)) continue;
    StoredBinary binary = unsealed(
        {rows.text(0), rows.text(1), rows.text(2), std::bit_cast<std::uint64_t>(rows.integer(3))});
    if (!best || binary.provenance > best->provenance) best = std::move(binary);
  }
  return best;
}

}  // namespace

std::optional<StoredBinary> Store::binary(const std::string& recipe) const {
  if (reader() == nullptr) return std::nullopt;
  // The text is compared too, so that a source with the same hash gets no other's code.
  return soundest_binary(*reader(), "key = ? AND recipe = ?", {key_of_recipe(recipe), recipe},
                         recipe);
}

std::optional<StoredBinary> Store::binary_ending(std::uint64_t source_hash,
                                                 const std::string& ending) const {
  if (reader() == nullptr) return std::nullopt;
  return soundest_binary(*reader(), "source_hash = ?", {std::bit_cast<std::int64_t>(source_hash)},
                         ending);
}

void Store::add_binary(const Subject& subject, const StoredBinary& binary) {
  const std::string image = sealed_image(binary);
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  file.execute("INSERT OR REPLACE INTO binaries VALUES (?, ?, ?, ?, ?, ?)",
               {key_of_recipe(binary.recipe), find_or_add(subject),
                std::bit_cast<std::int64_t>(binary.source_hash), binary.recipe, sql::Blob{image},
                binary.ptx});
  transaction.commit();
}

void Store::keep_only_binaries(const Subject& subject, const std::vector<std::string>& recipes) {
  const std::string keys = fmt::format("[{}]", join(recipes, ",", key_of_recipe));
  if (const std::optional<std::int64_t> id = find(subject)) {
    writer().execute(
        "DELETE FROM binaries WHERE subject = ? AND key NOT IN (SELECT value FROM json_each(?))",
        {*id, keys});
  }
}

}  // namespace tilewright
