#include "search/remote/messages.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "database/record_lines.h"
#include "ir/target.h"
#include "search/records/validate_import.h"
#include "support/error.h"
#include "support/version.h"

namespace tilewright::remote {
namespace {

using Json = nlohmann::json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <typename T>
std::optional<T> unless_null(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<T>());
}

Json lines_of(const std::optional<RecordSet>& record_set) {
  Json lines = Json::array();
  if (record_set)
    write_records(*record_set, [&](const std::string& line) { lines.push_back(line); });
  return lines;
}

std::optional<RecordSet> record_set_in(const Json& lines) {
  RecordReader reader;
  for (const Json& line : lines) reader.read(line.get_ref<const std::string&>());
  std::vector<RecordSet> record_sets = std::move(reader).finish();
  if (record_sets.empty()) return std::nullopt;
  if (record_sets.size() > 1) fail<InputError>("a message has the records of several workloads");
  validate_import(record_sets.front());
  return std::move(record_sets.front());
}

std::string versioned_text(Json message) {
  message["version"] = version();
  return message.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

template <typename Read>
auto decode_by(std::string_view text, Read read) {
  try {
    const Json message = Json::parse(text);
    if (const std::string theirs = message.at("version"); theirs != version()) {
      fail<InputError>("it has Tilewright {}, and this machine has {}", theirs, version());
    }
    return read(message);
  } catch (const Json::exception& error) {
    fail<InputError>("a message is malformed: {}", error.what());
  }
}

}  // namespace

std::string encode(const Greeting& greeting) {
  return versioned_text({{"architecture", greeting.architecture}, {"card", greeting.card}});
}

Greeting decode_greeting(std::string_view text) {
  return decode_by(text, [](const Json& message) {
    Greeting greeting{message.at("architecture"), message.at("card")};
    if (!architecture(greeting.architecture)) {
      fail<InputError>("the architecture '{}' is unknown", greeting.architecture);
    }
    return greeting;
  });
}

std::string encode(const Slice& slice) {
  const TuneOptions& options = slice.options;
  return versioned_text({{"workload", slice.workload},
                         {"seconds", options.time ? Json(options.time->count()) : Json()},
                         {"trials", or_null(options.trials)},
                         {"seed", options.seed},
                         {"intrinsics", options.intrinsics},
                         {"known", lines_of(slice.known)}});
}

Slice decode_slice(std::string_view text) {
  return decode_by(text, [](const Json& message) {
    return Slice{
        .workload = message.at("workload"),
        .options = {.time = std::optional<Seconds>(unless_null<double>(message.at("seconds"))),
                    .trials = unless_null<std::int64_t>(message.at("trials")),
                    .seed = message.at("seed"),
                    .intrinsics = message.at("intrinsics")},
        .known = record_set_in(message.at("known"))};
  });
}

std::string encode(const Answer& answer) {
  return versioned_text({{"found", lines_of(answer.found)},
                         {"ending", answer.ending},
                         {"ranked", answer.ranked},
                         {"trials", answer.trials},
                         {"failed", answer.failed},
                         {"error", or_null(answer.error)}});
}

Answer decode_answer(std::string_view text) {
  return decode_by(text, [](const Json& message) {
    return Answer{.found = record_set_in(message.at("found")),
                  .ending = message.at("ending"),
                  .ranked = message.at("ranked"),
                  .trials = message.at("trials"),
                  .failed = message.at("failed"),
                  .error = unless_null<std::string>(message.at("error"))};
  });
}

}  // namespace tilewright::remote
