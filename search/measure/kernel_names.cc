#include "search/measure/kernel_names.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/lookups.h"
#include "frontend/preset.h"
#include "frontend/text_file.h"
#include "ir/kernel_printer.h"
#include "ir/tree.h"
#include "support/text.h"

namespace tilewright {
namespace {

using NameSet = std::set<std::string, std::less<>>;

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kMostStatementsNamed = 5;

/// A number follows its key, and a word stands alone.
std::string preset_words(const Workload& workload) {
  const auto extent = [](std::string_view text) {
    return text.find("..") == std::string_view::npos ? text : "N";
  };
  return join(words_of(workload.text()), "_", [&](const std::string& word) {
    if (word.find('=') == std::string::npos) return word;
    const auto [key, value] = split_key(word);
    const bool is_number = value.find_first_of(kDigits) == 0;
    return kir::identifier_from(is_number ? key + join(split(value, 'x'), "x", extent) : value);
  });
}

/// Without the number by which a graph tells like nodes apart, as in `gelu_3`.
std::string stem_of(std::string_view name) {
  const size_t last = name.find_last_not_of(kDigits);
  const bool is_numbered = last != 0 && last < name.size() - 1 && name[last] == '_';
  return kir::identifier_from(is_numbered ? name.substr(0, last) : name);
}

/// The outputs and the temporaries that a kernel takes, and that none before it has: it must be
/// what writes them. Of a kernel that takes no new one, all that it takes.
std::vector<const kir::Global*> results_of(const kir::Kernel& kernel, const kir::Plan& plan,
                                           const NameSet& written) {
  std::vector<const kir::Global*> results;
  for (const kir::Global& global : plan.globals) {
    const auto maps_it = [&](const kir::TensorMap& map) { return map->memory == global.memory; };
    const bool is_taken = std::ranges::count(kernel.globals, global.memory) > 0 ||
                          std::ranges::any_of(kernel.maps, maps_it);
    if (is_taken && global.role != BufferRole::kInput) results.push_back(&global);
  }
  const auto is_old = [&](const kir::Global* global) {
    return written.contains(global->memory->name);
  };
  if (!std::ranges::all_of(results, is_old)) std::erase_if(results, is_old);
  return results;
}

struct NamedStatement {
  std::string tensor;
  bool reduces = false;
};

/// The statements that lead from the inputs and what is `written` to the `wanted`, the last first.
std::vector<NamedStatement> statements_behind(const Program& program, NameSet wanted,
                                              const NameSet& written) {
  std::vector<NamedStatement> statements;
  const std::vector<BlockSite> blocks = blocks_of(program);
  for (const BlockSite& block : std::views::reverse(blocks)) {
    const std::string& tensor = program.buffer(block->target.buffer).name;
    if (!wanted.contains(tensor)) continue;
    // A reduction `Y` of a narrow type has two blocks, the first of which is called `Y_sum`.
    if (block->combine && !statements.empty() &&
        tensor.starts_with(statements.back().tensor + "_")) {
      statements.back().reduces = true;
    } else {
      statements.push_back({tensor, block->combine.has_value()});
    }
    std::set<BufferId> sources = tables_of(*block);
    for (const Access& load : loads_of(*block)) sources.insert(load.buffer);
    for (const BufferId source : sources) {
      const std::string& name = program.buffer(source).name;
      if (!written.contains(name)) wanted.insert(name);
    }
  }
  return statements;
}

/// In the program's order: the last statement, the reductions, and the latest others that fit.
std::string main_statements(const std::vector<NamedStatement>& last_first) {
  NameSet chosen{stem_of(last_first.front().tensor)};
  for (const bool wants_reductions : {true, false}) {
    for (const auto& [tensor, reduces] : last_first) {
      if (chosen.size() < kMostStatementsNamed && reduces == wants_reductions)
        chosen.insert(stem_of(tensor));
    }
  }
  std::vector<std::string> stems;
  for (const NamedStatement& statement : std::views::reverse(last_first)) {
    if (auto stem = chosen.extract(stem_of(statement.tensor))) stems.push_back(stem.value());
  }
  return join(stems, "_");
}

/// Such as "_Mx3072". Empty for a scalar.
std::string shape_suffix(const kir::Global& global) {
  const auto extent = [](const kir::Expr& value) -> std::string {
    if (const std::optional<int64_t> number = value.as_int()) return std::to_string(*number);
    const auto* size = value.as<kir::Variable>();
    return size != nullptr ? kir::identifier_from((*size)->name) : "N";
  };
  return global.shape.empty() ? "" : "_" + join(global.shape, "x", extent);
}

/// What a kernel of loop nests computes. Adds its results to `written`.
std::string computed_by(const kir::Kernel& kernel, const kir::Plan& plan, const Workload& workload,
                        NameSet& written) {
  const Program& program = impl_of(workload).program;
  const std::vector<const kir::Global*> results = results_of(kernel, plan, written);
  if (results.empty()) return "empty";
  NameSet names;
  for (const kir::Global* result : results) names.insert(result->memory->name);
  const std::vector<NamedStatement> statements = statements_behind(program, names, written);
  written.merge(names);
  // A schedule's own temporary, such as a repacked operand, has no statement.
  const kir::Global* last = results.front();
  for (const kir::Global* result : results) {
    if (!statements.empty() && result->memory->name == statements.front().tensor) last = result;
  }
  return (statements.empty() ? stem_of(last->memory->name) : main_statements(statements)) +
         (impl_of(workload).op.empty() ? shape_suffix(*last) : "");
}

}  // namespace

void name_kernels(kir::Plan& plan, const Workload& workload) {
  const Workload::Impl& impl = impl_of(workload);
  const std::string prefix = impl.op.empty() ? "tw" : "tw_" + preset_words(workload);
  NameSet written;
  NameSet taken;
  for (kir::Kernel& kernel : plan.kernels) {
    std::string name = prefix;
    if (impl.program.body.empty()) {
      name += "_" + kernel.name;  // An operator names its own steps.
    } else if (impl.op.empty() || plan.kernels.size() > 1) {
      name += "_" + computed_by(kernel, plan, workload, written);
    }
    kernel.name = name;
    for (int copy = 2; !taken.insert(kernel.name).second; ++copy) {
      kernel.name = fmt::format("{}_{}", name, copy);
    }
  }
}

}  // namespace tilewright
