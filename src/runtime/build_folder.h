// Child processes, and a folder for a compiler that is one.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

struct Spawning {
  std::vector<std::string> words;
  /// Nothing for our own.
  std::optional<std::vector<std::string>> environment;
  /// A descriptor; or -1, for no input.
  int input = -1;
  /// The file for its output, and for its errors unless it keeps ours.
  std::string output = "/dev/null";
  bool keeps_errors = false;
  /// Zero for a new one, which Ctrl-C does not reach.
  pid_t group = 0;
  bool searches_path = false;
};

/// Starts a process. Returns zero, or the number of an error.
int spawn(pid_t& id, Spawning what);

/// A new folder that only this user can enter, in which to run a C compiler once. Neither the
/// folder nor any process of the compiler's outlasts this object, even if our own process is
/// killed.
class BuildFolder {
 public:
  BuildFolder();
  BuildFolder(const BuildFolder&) = delete;
  BuildFolder& operator=(const BuildFolder&) = delete;
  ~BuildFolder();

  std::string file(std::string_view name) const { return path_ / name; }
  /// The file that gets the compiler's output and errors.
  std::string log() const { return file("log"); }

  /// Returns whether it succeeded. Throws NoCompiler if it cannot be started, and Interrupted.
  bool run_compiler(const std::vector<std::string>& words);

 private:
  void start_guard();

  std::filesystem::path path_;
  /// Leads the compiler's process group, and cleans up if `lifeline_` closes.
  pid_t guard_ = 0;
  int lifeline_ = -1;
  pid_t compiler_ = 0;
};

}  // namespace tilewright
