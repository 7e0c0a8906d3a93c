#include "search/measure/supervisor.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "support/log.h"

namespace tilewright {
namespace {

/// The worker's own word that it has failed.
class ReportedFailure : public Error {
 public:
  explicit ReportedFailure(const protocol::Failure& failure)
      : Error(failure.message), verdict(failure.verdict) {}

  Verdict verdict;
};

bool lacks_its_time(const Measurement& measurement) {
  if (!measurement.timing) return measurement.verdict == Verdict::kRight;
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
  try {
    exchange();
    return std::nullopt;
  } catch (const ReportedFailure& reported) {
    failure = {reported.verdict, reported.what()};
  } catch (const Timeout& timeout) {
    failure = {Verdict::kTimedOut, timeout.what()};
  } catch (const ChannelError& error) {
    const std::optional<std::string> end = worker_->stop();
    failure = {Verdict::kFaulted, end ? "the worker " + *end : error.what()};
  }
  log(LogLevel::kDebug, "stopping the worker: {}", failure.message);
  worker_.reset();
  return Blame{step_.owner, std::move(failure)};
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
  }
}

void Supervisor::await_ready() {
  if (!worker_ || phase_ == Phase::kOpened) start();
  if (phase_ == Phase::kReady) return;
  if (const std::optional<Blame> blame = supervise([&] { await<protocol::Ready>(); })) {
    fail<Error>("cannot prepare to measure: {}", blame->failure.message);
  }
  phase_ = Phase::kReady;
}

std::variant<Race, Supervisor::Blame> Supervisor::attempt(const protocol::Contest& contest) {
  await_ready();
  Race result;
  std::optional<Blame> blame = supervise([&] {
    post(protocol::encode(contest, setup_.value().sizes));
    result = await<Race>();
    if (result.ours.size() != contest.entries.size() ||
        std::ranges::any_of(result.ours, lacks_its_time)) {
      throw ChannelError("a result lacks a time");
    }
  });
  if (!blame) return result;
  start();  // The new worker prepares while the caller goes on.
  return std::move(*blame);
}

Race Supervisor::hold(protocol::Contest contest) {
  Race race{.ours = std::vector<Measurement>(contest.entries.size())};
  std::vector<size_t> places(contest.entries.size());
  std::iota(places.begin(), places.end(), 0);

  bool has_excused = false;
  while (!places.empty() || contest.with_vendor) {
    std::variant<Race, Blame> outcome = attempt(contest);
    if (Race* result = std::get_if<Race>(&outcome)) {
      for (size_t i = 0; i < places.size(); ++i) race.ours[places[i]] = result->ours[i];
      if (!contest.with_vendor) return race;
      result->ours = std::move(race.ours);
      return std::move(*result);
    }
    const auto& [owner, failure] = std::get<Blame>(outcome);
    if (owner == protocol::Step::kVendor && contest.with_vendor) {
      contest.with_vendor = false;
      race.no_vendor_because = "the vendor's library failed: " + failure.message;
    } else if (owner >= 0 && owner < std::ssize(places)) {
      race.ours[places[owner]] = {.verdict = failure.verdict, .message = failure.message};
      places.erase(places.begin() + owner);
      contest.entries.erase(contest.entries.begin() + owner);
    } else if (std::exchange(has_excused, true)) {
      fail<Error>("cannot measure: {}", failure.message);
    }
  }
  return race;
}

}  // namespace tilewright
