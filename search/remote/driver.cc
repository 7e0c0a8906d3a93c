#include "search/remote/driver.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <utility>

#include "frontend/workload.h"
#include "search/remote/pool.h"
#include "support/log.h"

namespace tilewright::remote {
namespace {

using Clock = std::chrono::steady_clock;

/// How soon an interruption is noticed.
constexpr Seconds kPollInterval{0.1};
/// The time is shared among the members that have greeted, so the first waits a while for the rest.
/// One whose device another job holds may not come for hours.
constexpr Seconds kWaitForStragglers{10};

class Driver {
 public:
  Driver(Transport& transport, std::span<const Task> tasks, Store& store, const Options& options)
      : transport_(&transport), tasks_(tasks), store_(&store), options_(&options) {}

  void run() {
    gather();
    start_ = Clock::now();
    while (!options_->is_interrupted()) {
      deal();
      const bool may_get_help =
          std::ranges::any_of(pools_, &Pool::has_waiting) && transport_->starting() > 0;
      if (busy_members().empty() && !may_get_help) {
        std::ranges::for_each(pools_, &Pool::give_up);
        return;
      }
      listen();
    }
    for (const std::string& member : busy_members()) transport_->interrupt(member);
    while (!busy_members().empty()) listen();
  }

 private:
  Seconds elapsed() const { return Clock::now() - start_; }

  void gather() {
    while (transport_->starting() > 0 && !options_->is_interrupted()) {
      if (pools_.empty()) start_ = Clock::now();
      if (elapsed() > kWaitForStragglers) return;
      listen();
    }
    if (pools_.empty() && !options_->is_interrupted()) {
      fail<Error>("no device of the cluster can tune{}", last_loss_);
    }
  }

  void deal() {
    for (Pool& pool : pools_) {
      for (const auto& [member, slice] : pool.deal(elapsed())) {
        log(LogLevel::kInfo, "{} takes {}", member, title_of(parse(slice.workload)));
        transport_->send(member, encode(slice));
      }
    }
  }

  std::vector<std::string> busy_members() const {
    std::vector<std::string> members;
    for (const Pool& pool : pools_) {
      std::ranges::move(pool.busy_members(), std::back_inserter(members));
    }
    return members;
  }

  Pool* pool_with(const std::string& member) {
    const auto found = std::ranges::find_if(pools_, [&](Pool& pool) { return pool.has(member); });
    return found == pools_.end() ? nullptr : &*found;
  }

  void explain_waiting() {
    if (has_explained_ || Clock::now() - opened_ < kWaitForStragglers) return;
    has_explained_ = true;
    if (const int64_t count = transport_->starting(); count > 0) {
      log(LogLevel::kWarning,
          "{} of the cluster's devices have not started; another job may hold them", count);
    }
  }

  void listen() {
    const std::optional<Transport::Event> event = transport_->next(kPollInterval);
    if (!event) return explain_waiting();
    const auto& [kind, member, text] = *event;
    if (kind == Transport::Event::Kind::kLost) {
      lose(member, text);
    } else if (kind == Transport::Event::Kind::kGreeted) {
      if (const auto greeting = understood(*event, decode_greeting)) admit(member, *greeting);
    } else if (const auto answer = understood(*event, decode_answer)) {
      for (const auto& [unfit, error] : pool_with(member)->take(member, *answer, elapsed())) {
        dismiss(unfit, "it has failed where another has not: " + error);
      }
    }
  }

  /// A member whose message makes no sense is lost.
  template <typename Message>
  std::optional<Message> understood(const Transport::Event& event,
                                    Message (*decode)(std::string_view)) {
    try {
      return decode(event.text);
    } catch (const InputError& error) {
      dismiss(event.member, error.what());
      return std::nullopt;
    }
  }

  void admit(const std::string& member, const Greeting& greeting) {
    log(LogLevel::kInfo, "{} has {} ({})", member, greeting.card, greeting.architecture);
    auto pool = std::ranges::find_if(pools_, [&](const Pool& one) {
      return one.target().card == greeting.card &&
             one.target().arch_name() == greeting.architecture;
    });
    if (pool == pools_.end()) {
      Target target = architecture(greeting.architecture).value();
      target.card = greeting.card;
      pool = pools_.emplace(pools_.end(), std::move(target), tasks_, *store_, *options_);
    }
    pool->add(member);
  }

  void dismiss(const std::string& member, const std::string& why) {
    transport_->dismiss(member);
    lose(member, why);
  }

  void lose(const std::string& member, const std::string& why) {
    log(LogLevel::kWarning, "{} is lost: {}", member, why);
    last_loss_ = ": " + why;
    if (Pool* pool = pool_with(member)) pool->lose(member, why);
  }

  Transport* transport_;
  std::span<const Task> tasks_;
  Store* store_;
  const Options* options_;
  Clock::time_point opened_ = Clock::now();
  Clock::time_point start_ = opened_;
  bool has_explained_ = false;
  std::list<Pool> pools_;
  std::string last_loss_;
};

}  // namespace

void tune_list(Transport& transport, std::span<const Task> tasks, Store& store,
               const Options& options) {
  store.prepare_to_write();
  Driver(transport, tasks, store, options).run();
}

}  // namespace tilewright::remote
