// The threads that pick and compile candidates while the device measures.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "search/evolve/budget.h"
#include "search/evolve/proposer.h"

namespace tilewright {

/// One GPU's share of the cores that this process may use, up to as many as can keep it busy.
int compile_threads(int gpus = 1);

/// Keeps threads proposing while the caller measures. There are no generations: a thread starts on
/// a new candidate, with all that has been learned by then, whenever one has been measured. A
/// single thread takes turns with the caller, which makes a search repeatable.
class BuilderPool {
 public:
  /// No more than `quota` proposals are made. If the caller `shares_cores` with the threads, they
  /// make a batch, and then rest until all of it has been measured.
  BuilderPool(Proposer& proposer, int threads, std::optional<int64_t> quota,
              bool shares_cores = false);
  BuilderPool(const BuilderPool&) = delete;
  BuilderPool& operator=(const BuilderPool&) = delete;
  /// Interrupts the threads, and so kills their compilers.
  ~BuilderPool() { deadline_.cancel(); }

  /// The next proposal, if one comes in time. Calling it says that the one before has been learned
  /// from. Rethrows what a thread could not handle.
  std::optional<Proposal> next(Seconds wait);
  /// Whether the first attempt, which is the default schedule, is still to be handed out.
  bool owes_first() const;
  /// Whether no more will come.
  bool drained() const;
  /// No more are begun. Proposals still come, but only for as long as one is being built.
  void close();
  /// If a proposal waits only for the rest of its batch, interrupts those. That waits for the first
  /// attempt if it `spares_first`.
  void end_batch(bool spares_first);
  /// No more come. Threads that share the caller's cores are interrupted. Others may finish their
  /// compiles, which saves starting new compilers for the next search.
  void stop();

 private:
  void work(const std::stop_token& stop);
  bool has_ended() const;
  bool has_room() const;
  bool may_build() const;
  bool may_measure() const;

  Proposer* proposer_;
  /// How many candidates may be between being picked and being learned from. Any more would be
  /// picked on stale knowledge.
  int64_t window_;
  std::optional<int64_t> quota_;
  bool shares_cores_;
  /// The threads', within that of the thread that made the pool.
  Deadline deadline_ = Deadline::current().within(std::nullopt);
  Deadline batch_deadline_ = deadline_.within(std::nullopt);

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Proposal> ready_;
  int64_t attempts_ = 0;
  int64_t building_ = 0;
  int64_t handed_out_ = 0;
  bool closed_ = false;
  bool owes_first_ = true;
  /// Then it is at the front of `ready_`.
  bool first_is_ready_ = false;
  bool measuring_ = false;
  /// From when the first proposal of a batch is handed out until the last has been learned from.
  bool in_batch_ = false;
  std::exception_ptr error_;

  // Last, so that they are joined before the rest is destroyed.
  std::vector<std::jthread> threads_;
};

}  // namespace tilewright
