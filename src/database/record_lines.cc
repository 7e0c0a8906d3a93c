#include "database/record_lines.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/error.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kVersionKey = "tilewright_record";
/// Deeper than any record, and shallow enough for any stack.
constexpr int kMaxRecordDepth = 20;
constexpr size_t kHexDigits = 16;
constexpr std::string_view kDateForm = "0000-00-00T00:00:00.000Z";

/// Throws InputError.
Json parse_json(std::string_view text) {
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxRecordDepth) fail<InputError>("it nests deeper than {}", kMaxRecordDepth);
    return true;
  };
  try {
    return Json::parse(text, limit_depth);
  } catch (const Json::parse_error& error) {
    fail<InputError>("it is cut short or not JSON, at column {}", error.byte);
  } catch (const Json::out_of_range&) {
    fail<InputError>("it has a number that is too large");
  }
}

std::string ascii_text(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

// ---- Writing ----

/// As text, since many tools would round a number of 64 bits.
std::string hex_text(std::uint64_t bits) { return fmt::format("{:016x}", bits); }

Json with_time(Json json, const std::optional<Timing>& time) {
  json["microseconds"] = time ? Json(time->microseconds) : Json();
  json["spread"] = time ? Json(time->spread) : Json();
  return json;
}

Json json_of(const Trial& trial) {
  Json json = with_time({{"stamp", to_string(trial.stamp)},
                         {"finished", trial.finished},
                         {"status", to_string(trial.status)}},
                        trial.time);
  json["message"] = trial.message;
  json["source_hash"] = hex_text(trial.source_hash);
  try {
    json["trace"] = parse_json(trial.trace);
  } catch (const InputError& error) {
    fail<InputError>("the database is damaged: the trace of trial {}: {}", to_string(trial.stamp),
                     error.what());
  }
  return json;
}

Json json_of(const Winner& winner) {
  return with_time({{"trial", to_string(winner.trial.stamp)}, {"raced", winner.raced}},
                   winner.time);
}

Json json_of(const std::vector<Piece>& pieces) {
  Json list = Json::array();
  for (const Piece& piece : pieces) {
    Json serves = Json::array();
    for (const auto& [first, last] : piece.serves) serves.push_back({first, last});
    list.push_back(with_time({{"trial", to_string(piece.trial.stamp)},
                              {"serves", serves},
                              {"reach", piece.reach},
                              {"source_hash", hex_text(piece.source_hash)},
                              {"sizes", piece.sizes}},
                             piece.time));
  }
  return {{"finished", pieces.front().finished}, {"axis", pieces.front().axis}, {"pieces", list}};
}

Json json_of(const Baseline& baseline) {
  Json json = with_time({{"finished", baseline.finished},
                         {"kind", to_string(baseline.kind)},
                         {"name", baseline.name},
                         {"sizes", baseline.sizes}},
                        baseline.time);
  if (baseline.rival) {
    json["rival"] = {{"source_hash", hex_text(baseline.rival->source_hash)},
                     {"microseconds", baseline.rival->microseconds}};
  }
  return json;
}

Json json_of(const SearchSummary& search) {
  Json rejections = Json::array();
  for (const auto& [reason, count] : search.rejections) {
    rejections.push_back({{"reason", reason}, {"count", count}});
  }
  return {{"stamp", to_string(search.stamp)},
          {"finished", search.finished},
          {"seconds", search.seconds},
          {"ranked", search.ranked},
          {"ending", search.ending},
          {"peak_operations", search.peaks.operations_per_second},
          {"peak_bytes", search.peaks.bytes_per_second},
          {"rejections", rejections}};
}

// ---- Reading ----

/// A value in a line, which knows its name for the message if it is not what is wanted.
class Field {
 public:
  Field(const Json& value, std::string name) : value_(&value), name_(std::move(name)) {}

  bool has(const char* key) const { return value_->contains(key) && !(*value_)[key].is_null(); }

  Field operator[](const char* key) const {
    if (!has(key)) fail<InputError>("'{}' is missing", key);
    return {(*value_)[key], key};
  }

  std::vector<Field> items() const {
    require(value_->is_array(), "a list");
    std::vector<Field> fields;
    for (const Json& item : *value_) fields.emplace_back(item, name_);
    return fields;
  }

  std::string object_text() const {
    require(value_->is_object(), "an object");
    return value_->dump();
  }

  std::string text() const {
    require(value_->is_string(), "text");
    return value_->get<std::string>();
  }

  bool truth() const {
    require(value_->is_boolean(), "true or false");
    return value_->get<bool>();
  }

  double amount() const {
    require(value_->is_number() && value_->get<double>() >= 0, "a number, and not negative");
    return value_->get<double>();
  }

  std::int64_t count() const {
    require(value_->is_number_unsigned() && std::in_range<std::int64_t>(value_->get<uint64_t>()),
            "a whole number, and not negative");
    return value_->get<std::int64_t>();
  }

  std::uint64_t bits() const {
    const std::string digits = text();
    const char* end = digits.data() + digits.size();
    std::uint64_t bits = 0;
    require(digits.size() == kHexDigits && std::from_chars(digits.data(), end, bits, 16).ptr == end,
            "16 hexadecimal digits");
    return bits;
  }

  Stamp stamp() const {
    require(bits() != 0, "other than zero");
    return Stamp{bits()};
  }

  /// Dates are compared as text, so they have one form.
  std::string date() const {
    std::string date = text();
    const auto fits = [](char c, char form) {
      return form == '0' ? c >= '0' && c <= '9' : c == form;
    };
    require(std::ranges::equal(date, kDateForm, fits), "a time like 2026-01-31T23:59:59.000Z");
    return date;
  }

  template <typename Enum>
  Enum word(std::optional<Enum> (*parse)(std::string_view), std::string_view choices) const {
    const std::optional<Enum> value = parse(text());
    require(value.has_value(), choices);
    return *value;
  }

  Timing time() const { return {(*this)["microseconds"].amount(), (*this)["spread"].amount()}; }

  void require(bool holds, std::string_view wanted) const {
    constexpr size_t kLongestQuote = 60;
    if (holds) return;
    fail<InputError>("'{}' must be {}, not {}", name_, wanted,
                     ascii_text(*value_).substr(0, kLongestQuote));
  }

 private:
  const Json* value_;
  std::string name_;
};

Trial read_trial(const Field& line) {
  Trial trial{.status = line["status"].word(parse_status, "right, wrong, faulted or timed out"),
              .message = line["message"].text(),
              .source_hash = line["source_hash"].bits(),
              .trace = line["trace"].object_text(),
              .stamp = line["stamp"].stamp(),
              .finished = line["finished"].date()};
  if (trial.status == Status::kRight) {
    trial.time = line.time();
  } else if (line.has("microseconds")) {
    fail<InputError>("a trial that is {} cannot have a time", to_string(trial.status));
  }
  return trial;
}

std::vector<Piece> read_pieces(const Field& line) {
  std::vector<Piece> pieces;
  for (const Field& item : line["pieces"].items()) {
    Piece piece{.trial = {.stamp = item["trial"].stamp()},
                .axis = static_cast<size_t>(line["axis"].count()),
                .reach = item["reach"].count(),
                .source_hash = item["source_hash"].bits(),
                .time = item.time(),
                .finished = line["finished"].date()};
    for (const Field& interval : item["serves"].items()) {
      const std::vector<Field> ends = interval.items();
      interval.require(ends.size() == 2, "a list of pairs");
      piece.serves.push_back({ends[0].count(), ends[1].count()});
    }
    for (const Field& size : item["sizes"].items()) piece.sizes.push_back(size.count());
    pieces.push_back(std::move(piece));
  }
  line["pieces"].require(!pieces.empty(), "a list of pieces");
  return pieces;
}

Baseline read_baseline(const Field& line) {
  Baseline baseline{.kind = line["kind"].word(parse_baseline_kind, "default or vendor"),
                    .sizes = line["sizes"].text(),
                    .name = line["name"].text(),
                    .time = line.time(),
                    .finished = line["finished"].date()};
  if (line.has("rival")) {
    baseline.rival = {line["rival"]["source_hash"].bits(), line["rival"]["microseconds"].amount()};
  }
  return baseline;
}

SearchSummary read_search(const Field& line) {
  SearchSummary search{.seconds = line["seconds"].amount(),
                       .ranked = line["ranked"].count(),
                       .ending = line["ending"].text(),
                       .peaks = {line["peak_operations"].amount(), line["peak_bytes"].amount()},
                       .stamp = line["stamp"].stamp(),
                       .finished = line["finished"].date()};
  for (const Field& item : line["rejections"].items()) {
    search.rejections.push_back({item["reason"].text(), item["count"].count()});
  }
  return search;
}

/// Replaces the trials of winners and pieces, of which only the stamp was read, with the whole.
void link_trials(RecordSet& record_set) {
  std::map<Stamp, const Trial*> by_stamp;
  for (const Trial& trial : record_set.trials) by_stamp[trial.stamp] = &trial;
  const auto link = [&](Trial& trial) {
    const auto found = by_stamp.find(trial.stamp);
    if (found == by_stamp.end()) {
      fail<InputError>("the trial {} is named as a winner or a piece, but no line holds it",
                       to_string(trial.stamp));
    }
    trial = *found->second;
  };
  for (Winner& winner : record_set.winners) link(winner.trial);
  for (Piece& piece : record_set.pieces) link(piece.trial);
}

}  // namespace

std::string to_string(Stamp stamp) { return hex_text(static_cast<std::uint64_t>(stamp)); }

void write_records(const RecordSet& record_set,
                   const std::function<void(const std::string&)>& write) {
  const auto write_one = [&](const char* name, const auto& record) {
    Json line{{kVersionKey, kRecordFormat},
              {"record", name},
              {"workload", record_set.subject.workload},
              {"target", record_set.subject.architecture},
              {"card", record_set.subject.card}};
    line.update(json_of(record));
    if (const auto& label = record_set.label; label && std::string_view(name) == "winner") {
      line["label"] = {{"name", label->name}, {"count", label->count}};
    }
    write(ascii_text(line));
  };
  // Those that name trials come first, so that a file which is cut between lines is likely refused.
  for (const Winner& winner : record_set.winners) write_one("winner", winner);
  if (!record_set.pieces.empty()) write_one("pieces", record_set.pieces);
  for (const Baseline& baseline : record_set.baselines) write_one("baseline", baseline);
  for (const SearchSummary& search : record_set.searches) write_one("search", search);
  for (const Trial& trial : record_set.trials) write_one("trial", trial);
}

void RecordReader::read(std::string_view line) {
  if (line.find_first_not_of(" \t") == std::string_view::npos) return;
  const Json json = parse_json(line);
  const Field fields(json, "a line");
  if (!fields.has(kVersionKey)) {
    fail<InputError>("it is no record from `tilewright db export`: '{}' is missing", kVersionKey);
  }
  if (const int64_t format = fields[kVersionKey].count(); format < 1 || format > kRecordFormat) {
    fail<InputError>("it has format version {}, but this Tilewright reads only up to version {}",
                     format, kRecordFormat);
  }
  RecordSet& record_set =
      dossier_of({"", fields["workload"].text(), fields["target"].text(), fields["card"].text()});
  const std::string record = fields["record"].text();
  if (record == "trial") {
    record_set.trials.push_back(read_trial(fields));
  } else if (record == "winner") {
    record_set.winners.push_back({record_set.subject,
                                  {.stamp = fields["trial"].stamp()},
                                  fields.time(),
                                  fields["raced"].truth()});
    if (fields.has("label")) {
      record_set.label = {fields["label"]["name"].text(), fields["label"]["count"].count()};
    }
  } else if (record == "pieces") {
    std::vector<Piece> pieces = read_pieces(fields);
    if (record_set.pieces.empty() || record_set.pieces[0].finished < pieces[0].finished) {
      record_set.pieces = std::move(pieces);
    }
  } else if (record == "baseline") {
    record_set.baselines.push_back(read_baseline(fields));
  } else {
    fields["record"].require(record == "search", "trial, winner, pieces, baseline or search");
    record_set.searches.push_back(read_search(fields));
  }
}

RecordSet& RecordReader::dossier_of(Subject subject) {
  const auto [place, is_new] = positions_.try_emplace(
      std::tuple(subject.workload, subject.architecture, subject.card), dossiers_.size());
  if (is_new) dossiers_.push_back({std::move(subject)});
  return dossiers_[place->second];
}

std::vector<RecordSet> RecordReader::finish() && {
  for (RecordSet& record_set : dossiers_) link_trials(record_set);
  return std::move(dossiers_);
}

}  // namespace tilewright
