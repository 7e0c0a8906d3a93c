#include "schedule/trace.h"

#include "ir/intrinsic.h"
#include "schedule/primitives.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {

std::string to_string(const Value& value) {
  return match(
      value.kind, [](int64_t number) { return std::to_string(number); },
      [](const std::string& word) { return word; },
      [](ResultNumber result) { return fmt::format("%{}", static_cast<int>(result)); },
      [](const IntrinsicName& name) { return to_string(name); },
      [](const ValueList& list) {
        return "[" + join(list, ", ", [](const Value& item) { return to_string(item); }) + "]";
      });
}

std::string to_string(const Trace& trace) {
  std::string text;
  int next = 0;
  for (const Step& step : trace) {
    for (int i = 1; i <= step.results; ++i) {
      text += fmt::format("%{}{}", next++, i == step.results ? " = " : ", ");
    }
    const auto show = [](const Step::Argument& argument) {
      return argument.name + ": " + to_string(argument.value);
    };
    text += fmt::format("{}({})\n", step.primitive, join(step.arguments, ", ", show));
  }
  return text;
}

std::vector<Decision> decisions_of(const Trace& trace) {
  std::vector<Decision> decisions;
  for (const Step& step : trace) {
    if (step.primitive != kSampleCategorical.name) continue;
    Decision& decision = decisions.emplace_back();
    for (const auto& [name, value] : step.arguments) {
      (name == kSampleCategorical.parameters[0] ? decision.name : decision.choice) =
          to_string(value);
    }
  }
  return decisions;
}

}  // namespace tilewright
