#include "search/check/cases.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "search/check/inputs.h"
#include "search/check/rescaling.h"
#include "support/log.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

using Values = InputStyle::Values;

constexpr int64_t kMostSamples = 8192;
constexpr int64_t kSamplesInACostlyRow = 64;
/// A case costs a launch of each candidate. A program of few terms may have more of them, since it
/// may have too few elements for a rare fault to show in one.
constexpr size_t kMostCases = 10;
constexpr double kMostSmallCases = 64;
constexpr double kTermsOfSmallCases = 0x1p22;

// Work is counted in terms, of which the oracle does some fifty million a second.
constexpr int64_t kWorkOfSettingUp = 5'000;
constexpr int64_t kWorkOfATry = 200'000;
constexpr int64_t kWorkOfAllTries = 16'000'000;
/// Where the first samples cost more, the inputs get a shorter period, so that rows repeat.
constexpr int64_t kWorkOfFirstSamples = 10'000'000;
constexpr std::array<int64_t, 3> kPeriods{InputSource::kLongestPeriod, 509, 61};

/// So few terms leave a sum's error bound near its last place, through any number of layers.
constexpr double kSparseTerms = 3;
/// A case will do once this share of each output's samples is sharp and follows the inputs, or
/// else so many.
constexpr double kTellingShareOfACase = 0.25;
constexpr double kTellingInACase = 8;
constexpr int kFruitlessTries = 200;

/// What a program needs of its cases together, if they are cheap.
struct Needs {
  size_t cheap_cases = 0;
  /// In so many, every statement has some hundreds of elements in all.
  size_t cases = 0;
  /// The terms of its maxima and minima, the loss of one of which shows only where it decides.
  size_t deciding = 0;

  explicit Needs(const Statements& statements)
      : cheap_cases(static_cast<size_t>(
            std::min(kMostSmallCases, kTermsOfSmallCases / statements.all_terms()))) {
    for (const BlockPtr& block : statements.all()) {
      const int64_t elements = statements.elements(block->target.buffer);
      if (elements == 0) continue;
      cases = std::max<size_t>(cases, ceil_div(512, elements));
      if (block->combine && block->combine != Op::kAdd) deciding += statements.terms(*block);
    }
  }
};

struct Check {
  std::vector<CheckCase> cases;
  /// Set if there is an output for which a wrong kernel would pass all the same: the reason.
  std::optional<std::string> blindness;
};

class CaseFinder {
 public:
  CaseFinder(std::shared_ptr<const Statements> statements, std::uint64_t seed, int64_t period)
      : statements_(std::move(statements)),
        source_(*statements_, seed, period),
        first_limit_(period == kPeriods.back() ? std::numeric_limits<int64_t>::max()
                                               : kWorkOfFirstSamples),
        random_(seed) {}

  /// Throws OverBudget.
  Check find() && {
    constexpr double kAll = std::numeric_limits<double>::infinity();
    if (may_rebase(*statements_)) cover_softmax();
    if (kept_.empty() || blindness()) keep(most_telling(source_.exact_styles()));
    for (const InputStyles& styles :
         {source_.styles(Values::kPrecise, kSparseTerms), source_.styles(Values::kPrecise, kAll),
          source_.styles(Values::kWide, kSparseTerms)}) {
      // Where each case takes seconds, one that can fail has to do.
      if (work_ > 8 * kWorkOfAllTries && !blindness()) break;
      Try best = most_telling(styles);
      if (best.has_any(&CheckCase::Evidence::sharp)) keep(std::move(best));
    }
    cover_the_rest();
    log(LogLevel::kDebug, "the check has {} cases, of {} tried with {} terms; marks unseen: {}",
        kept_.size(), tries_, work_, std::popcount(unseen_));
    Check check{.blindness = blindness()};
    for (Try& each : kept_) check.cases.push_back(std::move(each.found));
    return check;
  }

 private:
  struct Try {
    InputStyles styles;
    CheckCase found;
    /// The mean over the outputs, each counted up to what is enough.
    double telling = 0;

    bool has_any(int64_t CheckCase::Evidence::* samples) const {
      for (size_t i = 0; i < found.outputs(); ++i) {
        if (found.evidence(i).*samples > 0) return true;
      }
      return false;
    }
  };

  /// Draws anew only the inputs whose style is not that of `like`.
  Try attempt(InputStyles styles, const Try* like) {
    Patterns patterns;
    for (size_t i = 0; i < styles.size(); ++i) {
      const bool is_same = like != nullptr && like->styles[i] == styles[i];
      patterns.push_back(is_same ? like->found.patterns()[i] : source_.draw(i, styles[i]));
      work_ += patterns.back().elements();
    }
    Try made{std::move(styles), {statements_, std::move(patterns)}};
    made.found.sample(kWorkOfATry,
                      std::exchange(first_limit_, std::numeric_limits<int64_t>::max()));
    work_ += made.found.work() + kWorkOfSettingUp;
    ++tries_;
    const size_t outputs = made.found.outputs();
    for (size_t i = 0; i < outputs; ++i) {
      const auto samples = static_cast<double>(made.found.samples(i).size());
      const double enough = std::min(kTellingShareOfACase * samples, kTellingInACase);
      const auto telling = static_cast<double>(made.found.evidence(i).telling);
      made.telling += telling >= enough ? 1 : telling / enough;
    }
    made.telling /= static_cast<double>(outputs);
    return made;
  }

  /// The styles as they are, or else with one change to all: the usual ways into the domain of a
  /// root or a logarithm, and out of saturation.
  Try most_telling(const InputStyles& styles) {
    struct Change {
      int scale;
      bool positive;
    };
    constexpr auto kChanges = std::to_array<Change>(
        {{-2, false}, {0, true}, {-4, true}, {-4, false}, {3, false}, {-7, false}, {-8, true}});
    Try best = attempt(styles, nullptr);
    for (const Change& change : kChanges) {
      // A program that costs much gets these tries for its first case alone.
      if (best.telling == 1 || (!kept_.empty() && work_ > kWorkOfAllTries)) break;
      InputStyles changed = styles;
      for (InputStyle& style : changed) {
        style.scale += change.scale;
        style.positive = change.positive;
      }
      Try other = attempt(std::move(changed), &best);
      if (other.telling > best.telling) best = std::move(other);
    }
    return best;
  }

  /// Whole numbers of either sign, at three scales. At 1, a running maximum rises from tile to tile
  /// while many terms still count. At the usual scale all weights are near one another, so that
  /// each term shows. At 4, an exponential overflows without its maximum. The samples need not be
  /// sharp: a mean of positive values would be, but it hardly changes when terms are lost.
  void cover_softmax() {
    const InputStyles flat = source_.exact_styles();
    const auto scaled = [&](int scale) {
      InputStyles styles = flat;
      for (InputStyle& style : styles) style.scale = scale;
      return styles;
    };
    for (const InputStyles& styles : {scaled(0), flat, scaled(2)}) {
      Try made = attempt(styles, nullptr);
      if (made.has_any(&CheckCase::Evidence::finite)) keep(std::move(made));
    }
  }

  void vary(InputStyle& style) {
    switch (random_.below(8)) {
      case 0:
        style.positive = !style.positive;
        break;
      case 1:
        style = {Values::kNearConstants};
        break;
      case 2:
        style.density = style.density == 0 ? 1 : 0;
        break;
      case 3:
        style.values = random_.pick(std::array{Values::kWhole, Values::kPrecise, Values::kWide});
        break;
      default:
        style.scale += random_.pick(std::array{-20, -12, -8, -5, -3, -2, 2, 3, 5, 8});
    }
  }

  /// The inputs behind one of the marks that have not been seen, or else all.
  InputSet inputs_to_vary() {
    std::vector<int> bits;
    for (int bit = 0; bit < 64; ++bit) {
      if (((unseen_ >> bit) & 1) != 0) bits.push_back(bit);
    }
    return bits.empty() || random_.chance(0.3)
               ? ~InputSet{0}
               : kept_.front().found.oracle().marks().inputs_behind(random_.pick(bits));
  }

  InputStyles varied(InputStyles styles) {
    const InputSet chosen = inputs_to_vary();
    std::vector<InputStyle*> open;
    for (size_t i = 0; i < styles.size(); ++i) {
      if (((chosen >> (i % 64)) & 1) != 0) open.push_back(&styles[i]);
    }
    const double share = random_.pick(std::array{0.0, 0.0, 0.5, 1.0});
    if (unseen_ != 0 || random_.chance(0.5)) vary(*random_.pick(open));
    for (InputStyle* style : open) {
      if (random_.chance(share)) vary(*style);
      style->draw = tries_;
    }
    return styles;
  }

  /// Varies the cases at random. It keeps those in which a new mark reaches an output, and then any
  /// that tell, until there are enough.
  void cover_the_rest() {
    if (kept_.front().styles.empty()) return;
    const int64_t most_work = work_ + (kWorkOfAllTries / 2);
    const Needs needs(*statements_);
    size_t fillers = 0;
    for (int fruitless = 0; fruitless < kFruitlessTries && work_ < most_work; ++fruitless) {
      const bool lacks_marks = (unseen_ != 0 || blindness()) && kept_.size() - fillers < kMostCases;
      const bool has_room = kept_.size() < needs.cheap_cases;
      const bool lacks_terms = has_room && deciding_.count() < needs.deciding;
      const bool lacks_cases = has_room && kept_.size() < needs.cases;
      if (!lacks_marks && !lacks_terms && !lacks_cases) break;
      const Try& like = kept_[random_.below(std::ssize(kept_))];
      Try other = attempt(varied(like.styles), &like);
      bool is_new = (unseen_ & ~other.found.unseen()) != 0;
      for (size_t i = 0; i < telling_.size(); ++i) {
        is_new |= telling_[i] == 0 && other.found.evidence(i).telling > 0;
      }
      // The terms come first, unless the tries for them have long been in vain.
      const bool fills = lacks_terms && fruitless < kFruitlessTries / 2
                             ? (other.found.oracle().deciding() & ~deciding_).any()
                             : lacks_cases;
      if (!is_new && (!fills || other.telling < 1)) continue;
      fillers += is_new ? 0 : 1;
      keep(std::move(other));
      fruitless = 0;
    }
  }

  void keep(Try kept) {
    unseen_ &= kept.found.unseen();
    if (kept.telling == 1) deciding_ |= kept.found.oracle().deciding();
    telling_.resize(kept.found.outputs());
    for (size_t i = 0; i < telling_.size(); ++i) telling_[i] += kept.found.evidence(i).telling;
    kept_.push_back(std::move(kept));
  }

  /// An output that never follows the inputs, such as a mask, is vouched for only if it is known
  /// throughout a case, and is finite somewhere.
  bool is_vouched_for(size_t output) const {
    const auto knows_all = [&](const Try& each) {
      const CheckCase::Evidence& evidence = each.found.evidence(output);
      const int64_t samples = std::ssize(each.found.samples(output));
      const bool has_zeros = std::ranges::count(each.styles, 0, &InputStyle::density) > 0;
      return samples == 0 ||
             (!has_zeros && evidence.sharp > 0 && evidence.sharp + evidence.infinite == samples);
    };
    return telling_[output] > 0 || std::ranges::any_of(kept_, knows_all);
  }

  std::optional<std::string> blindness() const {
    const Program& program = statements_->program();
    const std::vector<BufferId> outputs = program.with_role(BufferRole::kOutput);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_vouched_for(i)) continue;
      return fmt::format(
          "the check could not fail, and so vouches for nothing: on all the inputs that it tried, "
          "{} is not finite, or right kernels may differ in it by over 3%",
          program.buffer(outputs[i]).name);
    }
    return std::nullopt;
  }

  std::shared_ptr<const Statements> statements_;
  InputSource source_;
  int64_t first_limit_;
  Random random_;
  int64_t work_ = 0;
  int64_t tries_ = 0;
  std::vector<Try> kept_;
  Marks unseen_ = ~Marks{0};
  Terms deciding_;
  /// The samples that tell, for each output, over all the cases.
  std::vector<int64_t> telling_;
};

Check plan_check(const Program& program, std::span<const int64_t> sizes, std::uint64_t seed) {
  const auto statements = std::make_shared<const Statements>(program, sizes);
  for (const int64_t period : kPeriods) {
    try {
      return CaseFinder(statements, seed, period).find();
    } catch (const OverBudget&) {
      continue;
    }
  }
  bug("the shortest period has no limit on work");
}

}  // namespace

CheckCase::CheckCase(std::shared_ptr<const Statements> statements, Patterns patterns)
    : statements_(std::move(statements)),
      patterns_(std::move(patterns)),
      oracle_(std::make_unique<Oracle>(statements_, patterns_)) {
  for (const BufferId id : statements_->program().with_role(BufferRole::kOutput)) {
    outputs_.push_back({id});
  }
}

void CheckCase::draw_samples(Output& output, int64_t count) {
  const std::vector<int64_t>& shape = statements_->shape(output.buffer);
  const int64_t elements = statements_->elements(output.buffer);
  // A small output is sampled whole, from its last element on, in steps that cross its rows.
  int64_t step = (elements * 5 / 13) | 1;
  while (std::gcd(step, elements) != 1) ++step;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t number = std::ssize(output.samples);
    int64_t position = 0;
    if (elements <= kMostSamples || number == 0) {
      position = (elements - 1 + (number * step)) % elements;
    } else if (number == output.in_a_row) {
      position = 0;
    } else if (number % output.in_a_row != 0) {
      // Elements of one row often share most of their work.
      position =
          (output.samples.back() / shape.back() * shape.back()) + random_.below(shape.back());
    } else {
      for (const int64_t extent : shape) {
        const int64_t inner = random_.below(extent);
        position = (position * extent) + (random_.chance(0.2) ? inner % 2 * (extent - 1) : inner);
      }
    }
    output.samples.push_back(position);
  }
}

void CheckCase::sample(int64_t work, int64_t limit) {
  for (Output& output : outputs_) {
    const int64_t most = std::min(statements_->elements(output.buffer), kMostSamples);
    const int64_t share = work / std::ssize(outputs_);
    int64_t until = oracle_->work() + share;
    const auto add = [&](int64_t count, int64_t within) {
      const size_t done = output.samples.size();
      draw_samples(output, std::min(count, most - std::ssize(output.samples)));
      oracle_->elements(output.buffer, std::span(output.samples).subspan(done), within);
    };
    if (output.samples.empty() && most > 0) {
      add(1, limit);
      // If one element costs that much, the rest of its row may well come cheap.
      if (oracle_->work() > until - (share / 2)) {
        output.in_a_row = kSamplesInACostlyRow;
        until = oracle_->work() + share;
      }
    }
    while (std::ssize(output.samples) < most && oracle_->work() < until) {
      add(1 + (std::ssize(output.samples) / 8), std::numeric_limits<int64_t>::max());
    }
    weigh(output);
  }
}

void CheckCase::weigh(Output& output) {
  Evidence evidence;
  std::vector<double> magnitudes;
  for (const auto& [value, marks] : oracle_->elements(output.buffer, output.samples)) {
    if (std::isfinite(value.magnitude()) && !value.is_zero())
      magnitudes.push_back(value.magnitude());
    evidence.infinite += value.is_point() && std::isinf(value.low) ? 1 : 0;
    if (!value.is_sharp()) continue;
    evidence.sharp += 1;
    evidence.telling += (marks & kFollowsInput) != 0 ? 1 : 0;
    evidence.marks |= marks;
  }
  evidence.finite = std::ssize(magnitudes);
  if (!magnitudes.empty()) {
    const auto quartile = magnitudes.begin() + (std::ssize(magnitudes) * 3 / 4);
    std::ranges::nth_element(magnitudes, quartile);
    evidence.typical = *quartile;
  }
  output.evidence = evidence;
}

void CheckCase::keep(size_t output, int64_t position) {
  std::vector<int64_t>& samples = outputs_[output].samples;
  if (std::ssize(samples) < 2 * kMostSamples && std::ranges::count(samples, position) == 0) {
    samples.push_back(position);
  }
}

std::vector<Enclosure> CheckCase::allowed(size_t output, std::span<const int64_t> positions) {
  return map_to_vector(oracle_->elements(outputs_[output].buffer, positions), &MarkedValue::value);
}

Marks CheckCase::unseen() const {
  Marks marks = oracle_->marks().all();
  for (const Output& output : outputs_) marks &= ~output.evidence.marks;
  return marks;
}

std::vector<CheckCase> find_cases(const Program& program, std::span<const int64_t> sizes,
                                  std::uint64_t seed) {
  Check check = plan_check(program, sizes, seed);
  if (!check.blindness) return std::move(check.cases);
  constexpr int64_t kAmpleSize = 1024;
  std::vector<int64_t> larger(sizes.begin(), sizes.end());
  for (size_t i = 0; i < larger.size(); ++i) {
    larger[i] = std::clamp(kAmpleSize, larger[i], program.sizes[i].range().max);
  }
  if (std::ranges::equal(sizes, larger) || plan_check(program, larger, seed).blindness) {
    throw Error(*check.blindness);
  }
  return std::move(check.cases);
}

std::string describe_miss(std::string_view element, double actual, const Enclosure& allowed) {
  return fmt::format("{} is {:.9g} instead of {}", element, actual, to_string(allowed));
}

}  // namespace tilewright
