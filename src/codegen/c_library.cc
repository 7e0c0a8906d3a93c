#include "codegen/c_library.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "codegen/c_helpers.h"

namespace tilewright {
namespace {

constexpr std::string_view kIdentifierCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/// One member of a helper's family.
struct Instance {
  const CHelper* helper = nullptr;
  std::string_view type;
  int64_t lanes = 1;

  std::string spelled(std::string_view pattern) const {
    const std::array<std::pair<std::string_view, std::string>, 5> words{{
        {"_$", lanes == 1 ? "" : "_x" + std::to_string(lanes)},
        {"$", lanes == 1 ? "" : "x" + std::to_string(lanes)},
        {"LANES", std::to_string(lanes)},
        {"TYPE", std::string(type)},
        {"BITS", std::string(type.substr(1))},
    }};
    std::string text(pattern.substr(pattern.starts_with('\n') ? 1 : 0));
    for (const auto& [word, value] : words) {
      for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at)) {
        text.replace(at, word.size(), value);
      }
    }
    return text;
  }
};

using Instances = std::map<std::string, std::vector<Instance>, std::less<>>;

void add_instances(const CHelper& helper, Instances& all) {
  for (const std::string_view type : {"f32", "i32", "u32", "i16", "u16", "i8", "u8"}) {
    for (int64_t lanes = 1; lanes <= (helper.name.ends_with('$') ? 64 : 1); lanes *= 2) {
      const bool fits = (helper.lanes == 0 || helper.lanes == lanes) &&
                        (helper.bits == 0 || type.substr(1) == std::to_string(helper.bits));
      const Instance instance{&helper, type, lanes};
      if (fits) all[instance.spelled(helper.name)].push_back(instance);
    }
    if (helper.name.find("TYPE") == std::string_view::npos) return;
  }
}

/// For each name, the helpers that fit it, in order.
const Instances& instances() {
  static const Instances kAll = [] {
    Instances all;
    for (const std::span<const CHelper> helpers : {c_numeric_helpers(), c_vector_helpers()}) {
      for (const CHelper& helper : helpers) add_instances(helper, all);
    }
    return all;
  }();
  return kAll;
}

std::string definition_among(const std::vector<Instance>& fitting) {
  const auto is_general = [](const Instance& each) { return each.helper->if_defined.empty(); };
  const auto general = std::ranges::find_if(fitting, is_general);
  ensure(general != fitting.end(), "every helper can be built for any processor");
  std::string text = general->spelled(general->helper->definition);
  if (general == fitting.begin()) return text;
  const Instance& special = fitting.front();
  return fmt::format("#ifdef {}\n{}\n#else\n{}\n#endif", special.helper->if_defined,
                     special.spelled(special.helper->definition), text);
}

}  // namespace

// GCC 11 and 12 reuse an array's address after its scope has ended, and so miss that it is in use
// again. A pragma, unlike a flag, also reaches an export's build.
CLibrary::CLibrary()
    : text_(R"c(// GCC would give one place on the stack to arrays that are in use together.
#ifndef __clang__
#pragma GCC optimize("stack-reuse=none")
#endif

)c") {}

bool CLibrary::has(std::string_view name) { return instances().contains(name); }

void CLibrary::require_for(std::string_view text) {
  for (size_t begin = text.find_first_of(kIdentifierCharacters); begin != std::string_view::npos;) {
    const size_t end = text.find_first_not_of(kIdentifierCharacters, begin);
    const std::string_view name = text.substr(begin, end - begin);
    const auto found = instances().find(name);
    if (found != instances().end() && !defined_.contains(name)) {
      define(name, definition_among(found->second));
    }
    begin = text.find_first_of(kIdentifierCharacters, end);
  }
}

void CLibrary::define(std::string_view name, std::string_view definition) {
  if (!defined_.emplace(name).second) return;
  while (definition.starts_with('\n')) definition.remove_prefix(1);
  while (definition.ends_with('\n')) definition.remove_suffix(1);
  require_for(definition);
  const bool is_long = definition.find('\n') != std::string_view::npos;
  if (is_long && !text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
  text_.append(definition).append(is_long ? "\n\n" : "\n");
}

}  // namespace tilewright
