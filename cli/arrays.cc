#include "cli/arrays.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <system_error>

#include "analysis/program_facts.h"
#include "cli/request.h"
#include "frontend/ranges.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::optional<fs::path>> files_by_name(const Program& program, BufferRole role,
                                                   const std::vector<std::string>& words) {
  const bool inputs = role == BufferRole::kInput;
  const std::string_view flag = inputs ? "--in" : "--out";
  std::vector<std::string> names;
  for (const BufferId id : program.with_role(role)) names.push_back(program.buffer(id).name);

  std::vector<std::optional<fs::path>> files(names.size());
  for (const auto& [name, file] : named_files(role, words)) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail<InputError>("{} names '{}', but the {} are: {}", flag, name,
                       inputs ? "inputs" : "outputs", join(names, ", "));
    }
    files[found - names.begin()] = file;
  }
  return files;
}

/// An axis of an input, and the length that its array has there.
struct Observation {
  Index extent;
  int64_t length = 0;
};

/// Solves the first axis whose extent is a multiple of `size` plus a constant, once the `known`
/// sizes have been put in.
std::optional<int64_t> solve_for(const Var& size, const std::vector<Observation>& axes,
                                 const Substitution& known) {
  for (const Observation& axis : axes) {
    const Index extent = known(axis.extent);
    if (extent.terms().size() != 1) continue;
    const int64_t scale = extent.terms().front().scale;
    if (extent == (Index(size) * scale) + extent.constant()) {
      return (axis.length - extent.constant()) / scale;
    }
  }
  return std::nullopt;
}

std::vector<int64_t> infer_sizes(const Program& program, const std::vector<Observation>& axes) {
  Substitution known;
  // Each round finds another size, or no later one will.
  for (size_t round = 0; round < program.sizes.size(); ++round) {
    for (const Var& size : program.sizes) {
      if (const auto value = solve_for(size, axes, known)) known.set(size, *value);
    }
  }
  std::vector<int64_t> sizes;
  for (const Var& size : program.sizes) {
    const Index* value = known.find(size);
    if (value == nullptr) {
      fail<InputError>("no input's shape gives the size {0}; fix it, as in {0}={1}", size.name(),
                       size.range().max);
    }
    if (value->constant() < size.range().min || value->constant() > size.range().max) {
      fail<InputError>("the arrays have {} = {}, outside its range {}..{}", size.name(),
                       value->constant(), size.range().min, size.range().max);
    }
    sizes.push_back(value->constant());
  }
  return sizes;
}

std::string ranges_text(const Buffer& buffer) {
  return join(buffer.declared_shape(), ", ",
              [](const Index& extent) { return range_text(extent.range()); });
}

[[noreturn]] void reject_shape(const fs::path& file, const NpyReader& array, const Buffer& buffer,
                               const std::string& wanted) {
  fail<InputError>("{} has the shape [{}], but {} must be [{}]", file.string(),
                   join(array.shape(), ", "), buffer.name, wanted);
}

/// Returns the file's one true name.
fs::path check_writable(const fs::path& file) {
  refuse_to_replace_database(file);
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(file), error);
  if (!error && fs::is_directory(resolved, error)) {
    fail<InputError>("cannot write {}: it is a folder", file.string());
  }
  // A device is written to; a file is replaced by a new one in its folder.
  const fs::path place = fs::is_other(file, error) ? file : resolved.parent_path() / ".";
  if (access(place.c_str(), W_OK) != 0) {
    fail<InputError>("cannot write {}: {}", file.string(), std::generic_category().message(errno));
  }
  return resolved;
}

}  // namespace

NamedFiles named_files(BufferRole role, const std::vector<std::string>& words) {
  const std::string_view flag = role == BufferRole::kInput ? "--in" : "--out";
  NamedFiles files;
  std::set<fs::path> written;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || equals + 1 == word.size()) {
      fail<InputError>("{} takes NAME=FILE, not '{}'", flag, word);
    }
    const std::string name = word.substr(0, equals);
    const fs::path file = word.substr(equals + 1);
    if (!files.emplace(name, file).second) fail<InputError>("{} names '{}' twice", flag, name);
    if (role == BufferRole::kOutput && !written.insert(check_writable(file)).second) {
      fail<InputError>("two outputs would be saved as {}", file.string());
    }
  }
  return files;
}

Inputs open_inputs(const Program& program, const std::vector<std::string>& words) {
  const std::vector<BufferId> ids = program.with_role(BufferRole::kInput);
  std::vector<fs::path> files;
  std::vector<std::string> missing;
  for (const auto& file : files_by_name(program, BufferRole::kInput, words)) {
    if (!file) missing.push_back(program.buffer(ids[files.size()]).name);
    files.push_back(file.value_or(""));
  }
  if (!missing.empty()) {
    fail<InputError>("the input{} {} {} missing: add --in {}=FILE", missing.size() > 1 ? "s" : "",
                     join(missing, ", "), missing.size() > 1 ? "are" : "is",
                     join(missing, "=FILE "));
  }

  Inputs inputs;
  std::vector<Observation> axes;
  for (size_t i = 0; i < ids.size(); ++i) {
    const Buffer& buffer = program.buffer(ids[i]);
    const NpyReader& array = inputs.arrays.emplace_back(files[i], buffer.type, buffer.coding);
    const std::vector<Index> shape = buffer.declared_shape();
    if (array.shape().size() != shape.size()) {
      reject_shape(files[i], array, buffer,
                   join(shape, ", ", [](const Index& size) { return to_string(size); }));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      axes.push_back({shape[axis], array.shape()[axis]});
    }
  }
  inputs.sizes = infer_sizes(program, axes);
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::vector<int64_t> wanted =
        map_to_vector(program.buffer(ids[i]).declared_shape(),
                      [&](const Index& extent) { return value_at(extent, program, inputs.sizes); });
    if (inputs.arrays[i].shape() == wanted) continue;
    reject_shape(files[i], inputs.arrays[i], program.buffer(ids[i]), join(wanted, ", "));
  }
  return inputs;
}

std::vector<std::string> timed_files(const Program& program,
                                     const std::vector<std::string>& words) {
  const std::vector<BufferId> ids = program.with_role(BufferRole::kInput);
  const auto may_have = [](int64_t length, const Index& extent) {
    return extent.range().min <= length && length <= extent.range().max;
  };
  std::vector<std::string> files;
  for (const auto& file : files_by_name(program, BufferRole::kInput, words)) {
    const Buffer& buffer = program.buffer(ids[files.size()]);
    files.push_back(file ? fs::absolute(*file).string() : "");
    if (!file) continue;
    NpyReader array(*file, buffer.type, buffer.coding);
    if (!std::ranges::equal(array.shape(), buffer.declared_shape(), may_have)) {
      reject_shape(*file, array, buffer, ranges_text(buffer));
    }
    array.read([](int64_t /*position*/, std::span<const std::byte> /*piece*/) {});
  }
  return files;
}

std::vector<std::optional<fs::path>> output_files(const Program& program,
                                                  const std::vector<std::string>& words) {
  return files_by_name(program, BufferRole::kOutput, words);
}

}  // namespace tilewright::cli
