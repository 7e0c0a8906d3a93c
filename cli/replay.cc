#include <algorithm>
#include <filesystem>
#include <map>

#include "analysis/program_facts.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "runtime/device.h"
#include "runtime/software.h"
#include "search/measure/verify.h"
#include "search/records/binaries.h"
#include "search/records/queries.h"
#include "support/log.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

/// A card's clock alone moves a time by this much.
constexpr double kSlowed = 1.15;

/// What became of one schedule.
struct Replayed {
  /// "right", "slowed", "skipped", "does not build", "cannot be run", or how its check failed.
  std::string status;
  std::string message;
  std::optional<Timing> timing;
  std::optional<std::uint64_t> source_hash;
  bool failed = false;
  /// Set if it was run on a device.
  std::optional<std::string> software;
};

Replayed failure(std::string status, const Error& error) {
  return {.status = std::move(status), .message = error.what(), .failed = true};
}

/// To follow a status.
std::string time_of(const Replayed& result, const Workload& workload, Peaks peaks,
                    const std::vector<int64_t>& sizes) {
  return result.timing ? ": " + describe_time(workload, peaks, result.timing->microseconds, sizes)
                       : "";
}

class Replayer {
 public:
  explicit Replayer(const Options& options)
      : options_(&options),
        store_(options.database),
        asked_(resolve_target(options.tuning.target)) {}

  Exit replay_file(const std::string& path) {
    const SavedTrace saved = read_trace_file(path);
    const std::string architecture = saved.target.arch_name();
    if (options_->tuning.target != "auto" && !asked_.takes_schedules_of(architecture)) {
      fail<InputError>("{} is for {}; to apply it to {}, use `run --trace`", path, architecture,
                       asked_.arch_name());
    }
    const std::optional<Target> device = device_for(saved.target);
    if (!device && !options_->simulate) {
      fail<InputError>("{} is for {}, which nothing in this machine runs; add --simulate", path,
                       architecture);
    }
    const Subject subject = subject_of(saved.workload, device.value_or(saved.target));
    const std::vector<int64_t> sizes = largest_sizes(impl_of(saved.workload).program);
    Object object(saved.workload);
    object.set_standing(subject, store_.counts(subject), std::nullopt)
        .set("intrinsics", intrinsics_of(saved.steps));
    const Replayed result = rebuild_and_check(saved, sizes, device);
    return print(
        title_of(saved.workload), subject, result, object,
        time_of(result, saved.workload, peaks_on_record(subject, saved.workload, store_), sizes));
  }

  Exit replay_winners() {
    if (!std::filesystem::exists(store_.path())) {
      fail<InputError>("there is no database {}; name a trace, or tune first", options_->database);
    }
    Exit worst = Exit::kDone;
    for (const Subject& subject : selected_subjects(*options_, store_)) {
      worst = std::max(worst, replay_subject(subject));
    }
    const std::string tally = join(tally_, ", ", [](const auto& entry) {
      return fmt::format("{} {}", entry.second, entry.first);
    });
    if (tally_.size() > tally_.count("skipped")) {
      log(LogLevel::kInfo, "{}", tally);
      return worst;
    }
    const std::string nothing = fmt::format(
        "nothing was checked: {} has no winner for this machine or target", options_->database);
    if (options_->tuning.target != "auto") {
      print_error(nothing);
      return Exit::kFailed;
    }
    log(LogLevel::kWarning, "{}", nothing);
    return worst;
  }

 private:
  /// Records that cannot be read fail the audit, and do not end it.
  Exit replay_subject(const Subject& subject) {
    std::optional<Workload> workload;
    std::vector<Piece> pieces;
    try {
      workload = workload_of(subject);
      pieces = standing_pieces(subject, *workload, store_);
    } catch (const InputError& error) {
      Object object;
      object.set("workload", subject.workload)
          .set_standing(subject, store_.counts(subject), std::nullopt);
      return print(subject.workload, subject, failure("does not build", error), object);
    }
    Exit worst = Exit::kDone;
    for (const Piece& piece : pieces)
      worst = std::max(worst, replay_piece(subject, *workload, piece));
    return worst;
  }

  /// Nothing if simulating.
  std::optional<Target> device_for(const Target& target) const {
    if (options_->simulate) return std::nullopt;
    const bool named = options_->tuning.target != "auto" && asked_.device;
    return named ? asked_ : find_device(target);
  }

  Exit replay_piece(const Subject& subject, const Workload& workload, const Piece& piece) {
    Replayed result = rebuild_and_check(subject, workload, piece);
    if (result.timing && result.timing->microseconds > kSlowed * piece.time.microseconds) {
      result.status = "slowed";
    }
    std::optional<bool> same_source;
    if (result.source_hash) same_source = *result.source_hash == piece.source_hash;

    Object object(workload);
    object.set_standing(subject, store_.counts(subject), as_winner(subject, piece))
        .set("stored_us", piece.time.microseconds)
        .set("same_source", same_source)
        .set_pieces(workload, {piece});
    const Peaks peaks = peaks_on_record(subject, workload, store_);
    std::string stored = "\n  stored: ";
    stored += piece.serves.empty() ? describe_time(workload, peaks, piece.time.microseconds)
                                   : describe_piece(workload, peaks, piece);
    if (same_source) stored += *same_source ? "; the same source" : "; its source has changed";
    return print(title_of(workload), subject, result, object,
                 time_of(result, workload, peaks, piece.sizes), stored);
  }

  Replayed rebuild_and_check(const Subject& subject, const Workload& workload, const Piece& piece) {
    if (const std::optional<std::string> family = unregistered(piece.trial.intrinsics)) {
      return {.status = "skipped",
              .message = fmt::format("the intrinsic {} is not registered", *family)};
    }
    std::optional<SavedTrace> saved;
    try {
      saved = parse_trace(piece.trial.trace);
      // A piece serves more than the range that it was found for.
      if (!piece.serves.empty()) saved->workload = up_to(workload, piece.axis, piece.reach);
    } catch (const InputError& error) {
      return failure("does not build", error);
    }
    const std::optional<Target> device = device_for(saved->target);
    if (!options_->simulate && (!device || device->card != subject.card)) {
      return {.status = "skipped", .message = "this machine has no such device"};
    }
    return rebuild_and_check(*saved, piece.sizes, device);
  }

  Replayed rebuild_and_check(const SavedTrace& saved, const std::vector<int64_t>& sizes,
                             const std::optional<Target>& device) {
    std::optional<Candidate> candidate;
    try {
      candidate = make_candidate(replay(saved.steps, saved.workload, saved.target));
      DesignSpace space = design_space(saved.workload, saved.target);
      // A winner is checked in the machine code that `load` would run.
      if (!options_->trace) {
        space = with_stored_binaries(std::move(space), store_, trust_in_database(*options_));
      }
      space.compile(*candidate);
    } catch (const InputError& error) {
      if (options_->trace) fail<InputError>("{}: {}", *options_->trace, error.what());
      return failure("does not build", error);
    } catch (const Error& error) {
      return failure("does not build", error);
    }
    if (!device) warn_if_long_to_simulate(saved.workload, sizes);
    Measurement result;
    try {
      result = verify_up_to(*candidate, candidate->schedule.workload(), sizes,
                            device ? &measurer_on(*device) : nullptr);
    } catch (const Error& error) {
      return failure("cannot be run", error);
    }
    return {std::string(to_string(result.status)),
            result.message,
            result.timing,
            source_hash(*candidate),
            result.status != Status::kRight,
            device ? std::optional(software_of(*device)) : std::nullopt};
  }

  Measurer& measurer_on(const Target& device) {
    std::unique_ptr<Measurer>& measurer = measurers_[device_name(device)];
    if (!measurer) measurer = make_measurer(device);
    return *measurer;
  }

  Exit print(const std::string& title, const Subject& subject, const Replayed& result,
             Object& object, const std::string& time = "", const std::string& remark = "") {
    ++tally_[result.status];
    using Member = Object::Member;
    object.set("best_us", result.timing ? Member(result.timing->microseconds) : Member())
        .set("spread", result.timing ? Member(result.timing->spread) : Member())
        .set("status", result.status)
        .set("message", result.message.empty() ? Member() : Member(result.message))
        .set("software", result.software);
    std::string text = fmt::format("{}\n  {} {} {}{}", title, result.status,
                                   options_->simulate ? "in the simulator, for" : "on",
                                   name_of_target(subject.card, subject.architecture), time);
    if (!result.message.empty()) text += ": " + result.message;
    print_result(options_->json ? object.line() : text + remark);
    if (result.failed) print_error(fmt::format("{}: {}", title, result.message));
    return result.failed ? Exit::kFailed : Exit::kDone;
  }

  const Options* options_;
  Store store_;
  Target asked_;
  std::map<std::string, std::unique_ptr<Measurer>> measurers_;
  /// How many had each status.
  std::map<std::string, int64_t> tally_;
};

}  // namespace

Exit replay_command(const Options& options) {
  Replayer replayer(options);
  return options.trace ? replayer.replay_file(*options.trace) : replayer.replay_winners();
}

}  // namespace tilewright::cli
