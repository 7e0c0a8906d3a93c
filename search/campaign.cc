#include "search/campaign.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/device.h"
#include "search/search.h"
#include "search/unmeasured.h"
#include "support/log.h"

namespace tilewright {
namespace {

std::vector<Target> cards_like(std::string_view name, size_t most) {
  std::vector<Target> cards{measurable_target(name)};
  if (cards.front().is_cpu() || (name != "auto" && name != "cuda")) return cards;
  for (int device = 1; device < gpu_count() && cards.size() < most; ++device) {
    try {
      Target other = resolve_target(fmt::format("cuda:{}", device));
      if (other.card == cards.front().card) cards.push_back(std::move(other));
    } catch (const InputError& error) {
      log(LogLevel::kDebug, "passing over a GPU: {}", error.what());
    }
  }
  return cards;
}

}  // namespace

std::vector<Lane> open_lanes(std::string_view name, const std::filesystem::path& database,
                             size_t most) {
  const std::vector<Target> cards = cards_like(name, most);
  const int threads = compile_threads(static_cast<int>(cards.size()));
  std::vector<Lane> lanes;
  lanes.reserve(cards.size());
  for (const Target& card : cards) lanes.push_back({Store(database), make_measurer(card), threads});
  return lanes;
}

Deadline deadline_for_stakes(std::optional<Seconds> time) {
  constexpr double kShare = 0.2;
  return time ? Deadline::current().within(longest_wait_for_first(*time) * kShare)
              : Deadline::current();
}

double stake_of(const DesignSpace& space, int64_t count, const Deadline& deadline) {
  double seconds = 0;
  finishes(deadline, [&] { seconds = rough_seconds(space); });
  return seconds * static_cast<double>(count);
}

Agenda::Agenda(std::vector<std::optional<double>> stakes, size_t lanes, std::optional<Seconds> time)
    : stakes_(std::move(stakes)), time_(time), waiting_(stakes_.size()), busy_until_(lanes) {
  std::iota(waiting_.rbegin(), waiting_.rend(), 0);
  // The longest turns go first, or one lane would start a long one as the others fall idle. And
  // if the time may not reach every job, it goes to those that matter most.
  const bool is_short = time && *time < kUsefulSearch * static_cast<double>(stakes_.size());
  if (lanes != 1 || is_short)
    std::ranges::stable_sort(waiting_, {}, [&](size_t job) { return stakes_[job]; });
}

void Agenda::postpone(const std::function<bool(size_t job)>& may_wait) {
  std::ranges::stable_partition(waiting_, may_wait);
}

size_t Agenda::open_lane() {
  busy_until_.emplace_back();
  return busy_until_.size() - 1;
}

std::optional<Agenda::Turn> Agenda::next(size_t lane, Seconds elapsed) {
  if (waiting_.empty()) return std::nullopt;
  const size_t job = waiting_.back();
  waiting_.pop_back();
  if (!time_) return Turn{job};

  std::vector<double> stakes{stakes_[job].value_or(0)};
  for (const size_t later : waiting_) {
    if (stakes_[later]) stakes.push_back(*stakes_[later]);
  }
  busy_until_[lane] = elapsed;
  Seconds unspent{};
  for (const Seconds until : busy_until_) {
    unspent += std::max(Seconds(), *time_ - std::max(until, elapsed));
  }
  const Seconds share = std::min(share_of_first(unspent, stakes), *time_ - elapsed);
  if (stakes_[job]) busy_until_[lane] += share;
  return Turn{job, std::max(kLeastShare, share), longest_wait_for_first(*time_) - elapsed};
}

Campaign::Campaign(Agenda agenda, std::span<Lane> lanes, Work work,
                   std::chrono::steady_clock::time_point start)
    : agenda_(std::move(agenda)),
      lanes_(lanes),
      work_(std::move(work)),
      start_(start),
      promised_(agenda_.jobs()) {
  for (std::promise<std::string>& promise : promised_) reports_.push_back(promise.get_future());
  for (size_t lane = 1; lane < lanes_.size(); ++lane) {
    threads_.emplace_back([this, lane](const std::stop_token& stop) {
      while (!stop.stop_requested() && take_turn(lane, stop)) {
      }
    });
  }
}

std::string Campaign::report_of(size_t job) {
  std::future<std::string>& report = reports_.at(job);
  while (report.wait_for(Seconds()) != std::future_status::ready && take_turn(0, {})) {
  }
  return report.get();
}

bool Campaign::take_turn(size_t lane, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto turn =
      agenda_.next(lane, std::chrono::steady_clock::now() - start_ - lanes_[lane].excused);
  lock.unlock();
  if (!turn) return false;
  try {
    promised_[turn->job].set_value(work_(*turn, lanes_[lane], stop));
  } catch (...) {
    promised_[turn->job].set_exception(std::current_exception());
  }
  return true;
}

}  // namespace tilewright
