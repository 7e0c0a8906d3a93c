// Records as JSON Lines. docs/database.md gives the format.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "database/records.h"

namespace tilewright {

/// The version that this build writes, and the newest that it reads.
inline constexpr int kRecordFormat = 1;

/// Passes `write` a line for each record, in ASCII and without its end.
void write_records(const RecordSet& record_set,
                   const std::function<void(const std::string&)>& write);

/// Gathers lines into dossiers. They may come in any order, and more than once. It checks their
/// form only, and leaves empty what follows from a workload or a trace, such as the canonical text.
class RecordReader {
 public:
  /// Throws InputError. A blank line is passed over.
  void read(std::string_view line);
  /// Throws InputError if a record names a trial that no line has given.
  std::vector<RecordSet> finish() &&;

 private:
  RecordSet& dossier_of(Subject subject);

  std::vector<RecordSet> dossiers_;
  /// By workload, architecture and card.
  std::map<std::tuple<std::string, std::string, std::string>, size_t> positions_;
};

/// As the lines spell it: 16 hexadecimal digits.
std::string to_string(Stamp stamp);

}  // namespace tilewright
