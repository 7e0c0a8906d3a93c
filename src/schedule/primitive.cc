#include "schedule/primitive.h"

#include "intrinsics/intrinsics.h"
#include "support/deadline.h"

namespace tilewright {
namespace {

template <typename Kind>
const Kind& expect(const Value& value, std::string_view description) {
  const auto* found = std::get_if<Kind>(&value.kind);
  if (found == nullptr) fail<InputError>("expected {}, not {}", description, to_string(value));
  return *found;
}

template <typename Enum>
Enum decode_word(const Value& value, Enum last, std::string_view description) {
  const auto& word = expect<std::string>(value, description);
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (to_string(static_cast<Enum>(i)) == word) return static_cast<Enum>(i);
  }
  fail<InputError>("expected {}, not {}", description, word);
}

template <typename Node>
Site<Node> decode_site(const Schedule::State& state, const Value& value) {
  const auto number = static_cast<size_t>(expect<ResultNumber>(value, "an earlier result"));
  if (number >= state.results.size()) {
    fail<InputError>("no earlier step returned {}", to_string(value));
  }
  return locate<Node>(state.program, state.results[number]);
}

}  // namespace

void decode(const Schedule::State& /*state*/, const Value& value, int64_t& number) {
  // Far above any real argument, and low enough that a product of two cannot overflow.
  constexpr int64_t kLimit = int64_t{1} << 31;
  number = expect<int64_t>(value, "a number");
  if (number >= kLimit || number <= -kLimit) refuse("{} does not fit in 32 bits", number);
}

void decode(const Schedule::State& /*state*/, const Value& value, std::string& word) {
  word = expect<std::string>(value, "a word");
}

void decode(const Schedule::State& /*state*/, const Value& value, Scope& scope) {
  scope = decode_word(value, Scope::kCluster, "a scope");
}

void decode(const Schedule::State& /*state*/, const Value& value, Eviction& eviction) {
  eviction = decode_word(value, Eviction::kLast, "an eviction policy");
}

void decode(const Schedule::State& /*state*/, const Value& value, DType& type) {
  const std::optional<DType> named = parse_dtype(expect<std::string>(value, "a type"));
  if (!named) fail<InputError>("expected a type, not {}", to_string(value));
  type = *named;
}

void decode(const Schedule::State& /*state*/, const Value& value, Unit& unit) {
  unit = decode_word(value, Unit::kThread, "a unit");
}

void decode(const Schedule::State& state, const Value& value, std::optional<Unit>& unit) {
  if (expect<std::string>(value, "a unit or none") != "none") decode(state, value, unit.emplace());
}

void decode(const Schedule::State& /*state*/, const Value& value, IntrinsicPtr& intrinsic) {
  intrinsic = find_intrinsic(expect<IntrinsicName>(value, "an intrinsic"));
}

void decode(const Schedule::State& state, const Value& value, BlockSite& block) {
  block = decode_site<Block>(state, value);
}

void decode(const Schedule::State& state, const Value& value, LoopSite& loop) {
  loop = decode_site<Loop>(state, value);
  if (loop.tile) refuse("loop {} is part of a tile", loop->var.name());
}

void decode(const Schedule::State& state, const Value& value, TileSite& tile) {
  tile = decode_site<Tile>(state, value);
}

const ValueList& as_list(const Value& value) { return expect<ValueList>(value, "a list"); }

Results run_step(Schedule::State& state, const Primitive& primitive, ValueList values) {
  check_deadline();
  Program program = state.program;
  std::vector<NodeId> made;
  try {
    made = primitive.run(state, program, values);
  } catch (const ScheduleError& error) {
    refuse("{}: {}", primitive.name, error.what());
  }

  Step step{std::string(primitive.name), {}, static_cast<int>(made.size())};
  for (size_t i = 0; i < values.size(); ++i) {
    step.arguments.push_back({std::string(primitive.parameters.at(i)), std::move(values[i])});
  }
  state.trace.push_back(std::move(step));
  state.program = std::move(program);
  state.results.insert(state.results.end(), made.begin(), made.end());
  return {state.results.size() - made.size(), made.size()};
}

}  // namespace tilewright
