#include "search/measure/supervisor.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "support/log.h"

namespace tilewright {
namespace {

/// A worker that is killed more often than this in one batch is likely short of memory.
constexpr int kKillsExcused = 2;
/// The rest of the time before a deadline is for a race's checks, and for its last round.
constexpr double kRoundsShare = 0.6;

/// The worker's own word that it has failed.
class ReportedFailure : public Error {
 public:
  explicit ReportedFailure(const protocol::Failure& failure)
      : Error(failure.message), status(failure.status) {}

  Status status;
};

bool lacks_its_time(const Measurement& measurement) {
  if (!measurement.timing) return measurement.status == Status::kRight;
  const double microseconds = measurement.timing->microseconds;
  return !std::isfinite(microseconds) || microseconds < 0;
}

}  // namespace

template <typename Answer>
Answer Supervisor::await() {
  while (true) {
    protocol::Reply reply = protocol::decode_reply(worker_->channel().receive(step_.limit));
    if (auto* answer = std::get_if<Answer>(&reply)) return std::move(*answer);
    if (const auto* failure = std::get_if<protocol::Failure>(&reply))
      throw ReportedFailure(*failure);
    const auto* step = std::get_if<protocol::Step>(&reply);
    if (step == nullptr) throw ChannelError("a message is out of turn");
    step_ = *step;
  }
}

template <typename Exchange>
std::optional<Supervisor::Blame> Supervisor::supervise(Exchange exchange) {
  step_ = {};
  protocol::Failure failure;
  bool was_killed = false;
  try {
    exchange();
    return std::nullopt;
  } catch (const ReportedFailure& reported) {
    failure = {reported.status, reported.what()};
  } catch (const Timeout& timeout) {
    failure = {Status::kTimedOut, timeout.what()};
  } catch (const Hangup& hangup) {
    const std::optional<Process::End> end = worker_->stop();
    failure = {Status::kFaulted, end ? "the worker " + end->description : hangup.what()};
    was_killed = end && end->was_killed;
  } catch (const ChannelError& error) {
    failure = {Status::kFaulted, error.what()};
  } catch (const Interrupted&) {
    worker_.reset();
    throw;
  }
  log(LogLevel::kDebug, "stopping the worker: {}", failure.message);
  worker_.reset();
  return Blame{step_.owner, std::move(failure), was_killed};
}

void Supervisor::warm_up() {
  // Replacing a worker that is still busy with the last workload is quicker than waiting for it.
  if (phase_ == Phase::kPreparing) worker_.reset();
  if (worker_) return;
  worker_ = std::make_unique<Process>(executable_);
  phase_ = Phase::kOpened;
  post(protocol::encode(protocol::Opening{device_}));
}

void Supervisor::prepare(protocol::Setup setup) {
  setup_ = std::move(setup);
  start();
}

void Supervisor::preview(protocol::Preview preview) {
  warm_up();
  post(protocol::encode(std::move(preview)));
}

void Supervisor::start() {
  if (!setup_) bug("a workload is prepared before it is measured");
  warm_up();
  post(protocol::encode(*setup_, setup_->sizes));
  phase_ = Phase::kPreparing;
}

void Supervisor::post(std::string_view request) {
  try {
    worker_->channel().send(request, protocol::kPatience);
  } catch (const ChannelError& error) {
    // The wait for its answer finds out why.
    log(LogLevel::kDebug, "the worker took no request: {}", error.what());
  } catch (const Interrupted&) {
    worker_.reset();  // It has part of a message.
    throw;
  }
}

std::optional<Supervisor::Blame> Supervisor::await_ready() {
  if (!worker_ || phase_ == Phase::kOpened) start();
  if (phase_ == Phase::kReady) return std::nullopt;
  std::optional<Blame> blame = supervise([&] { await<protocol::Ready>(); });
  if (!blame) phase_ = Phase::kReady;
  if (!blame || blame->was_killed) return blame;
  fail<Error>("cannot prepare to measure: {}", blame->failure.message);
}

std::variant<Race, Supervisor::Blame> Supervisor::attempt(protocol::Batch& batch) {
  if (std::optional<Blame> blame = await_ready()) return std::move(*blame);
  if (const std::optional<Seconds> left = Deadline::current().left()) {
    batch.race_time = std::min(batch.race_time, *left * kRoundsShare);
  }
  Race result;
  std::optional<Blame> blame = supervise([&] {
    post(protocol::encode(batch, setup_.value().sizes));
    result = await<Race>();
    log(LogLevel::kDebug, "the worker's milliseconds: {}", result.spent);
    if (result.ours.size() != batch.entries.size() ||
        std::ranges::any_of(result.ours, lacks_its_time)) {
      throw ChannelError("a result lacks a time");
    }
  });
  if (!blame) return result;
  // The new worker prepares while the caller goes on.
  finishes(Deadline::current(), [this] { start(); });
  return std::move(*blame);
}

Race Supervisor::hold(protocol::Batch batch, bool have_passed) {
  Race race{.ours = std::vector<Measurement>(batch.entries.size())};
  std::vector<size_t> places(batch.entries.size());
  std::iota(places.begin(), places.end(), 0);

  std::vector<bool> may_be_excused(places.size(), have_passed);
  int kills = 0;
  bool has_excused_worker = false;
  while (!places.empty() || batch.with_vendor) {
    std::variant<Race, Blame> outcome;
    if (!finishes(Deadline::current(), [&] { outcome = attempt(batch); })) {
      throw RaceInterrupted{{}, std::move(race.ours)};
    }
    if (Race* result = std::get_if<Race>(&outcome)) {
      for (size_t i = 0; i < places.size(); ++i) race.ours[places[i]] = result->ours[i];
      if (!batch.with_vendor) return race;
      result->ours = std::move(race.ours);
      return std::move(*result);
    }
    const auto& [owner, failure, was_killed] = std::get<Blame>(outcome);
    const bool is_entrys = !was_killed && owner >= 0 && owner < std::ssize(places);
    const bool is_fault = failure.status == Status::kFaulted || failure.status == Status::kTimedOut;
    if (was_killed && ++kills <= kKillsExcused) {
      log(LogLevel::kWarning, "{}; trying again in a new one", failure.message);
    } else if (is_entrys && is_fault && may_be_excused[places[owner]]) {
      may_be_excused[places[owner]] = false;
      log(LogLevel::kWarning, "a kernel failed, and is tried again in a new worker: {}",
          failure.message);
    } else if (owner == protocol::Step::kVendor && batch.with_vendor) {
      batch.with_vendor = false;
      race.no_vendor_because = "the vendor's library failed: " + failure.message;
    } else if (is_entrys) {
      race.ours[places[owner]] = {.status = failure.status, .message = failure.message};
      places.erase(places.begin() + owner);
      batch.entries.erase(batch.entries.begin() + owner);
    } else if (was_killed || std::exchange(has_excused_worker, true)) {
      fail<Error>("cannot measure: {}", failure.message);
    }
  }
  return race;
}

}  // namespace tilewright
