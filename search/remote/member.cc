#include "search/remote/member.h"

#include <map>
#include <utility>

#include "runtime/software.h"
#include "search/api/search.h"
#include "search/records/queries.h"
#include "search/remote/messages.h"

namespace tilewright::remote {
namespace {

void leave_out_known_trials(RecordSet& found, const RecordSet& known) {
  std::map<Stamp, Status> needless;
  for (const Trial& trial : known.trials) needless.emplace(trial.stamp, trial.status);
  for (const Winner& winner : found.winners) needless.erase(winner.trial.stamp);
  for (const Piece& piece : found.pieces) needless.erase(piece.trial.stamp);
  std::erase_if(found.trials, [&](const Trial& trial) {
    const auto theirs = needless.find(trial.stamp);
    return theirs != needless.end() && theirs->second == trial.status;
  });
}

}  // namespace

Member::Member(Target target, std::unique_ptr<Measurer> measurer, int threads,
               const std::filesystem::path& scratch_database)
    : target_(std::move(target)),
      measurer_(std::move(measurer)),
      threads_(threads),
      store_(scratch_database) {
  software_of(target_);
  store_.prepare_to_write();
}

std::string Member::greeting() const { return encode(Greeting{target_.arch_name(), target_.card}); }

std::string Member::answer(std::string_view slice_text) {
  Slice slice = decode_slice(slice_text);
  if (slice.known) store_.absorb({&*slice.known, 1}, Kinship::kDescended);
  slice.options.on_progress = [this](const Progress&) { return !is_interrupted_; };
  const DesignSpace space = design_space(parse(slice.workload), target_, slice.options.intrinsics);

  Answer answer;
  try {
    const Outcome outcome = search(space, store_, *measurer_, slice.options, threads_);
    answer = {.ending = outcome.ending,
              .ranked = outcome.ranked,
              .trials = outcome.trials,
              .failed = outcome.failed};
  } catch (const NoCompiler&) {
    throw;
  } catch (const Error& error) {
    answer.error = error.what();
  }
  answer.found = store_.record_set(subject_of(space));
  if (slice.known) leave_out_known_trials(*answer.found, *slice.known);
  return encode(answer);
}

}  // namespace tilewright::remote
