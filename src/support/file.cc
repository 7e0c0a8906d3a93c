#include "support/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <memory>
#include <optional>
#include <ostream>
#include <system_error>

#include "support/error.h"
#include "support/termination.h"

namespace tilewright {
namespace {

void check_written(const std::filesystem::path& path, std::error_code error) {
  if (!error) return;
  const int code = error.value();
  const std::string message =
      fmt::format("cannot write {}: {}", path.string(), write_failure(code));
  if (code == ENOSPC || code == EDQUOT || code == EIO || code == EFBIG) throw Error(message);
  throw InputError(message);
}

/// Throws at the first write that fails, while `errno` still says why.
class FileSink final : public std::streambuf {
 public:
  /// Takes over what `fopen` or `fdopen` has just returned. `name` is for messages.
  FileSink(std::FILE* file, const std::filesystem::path& name)
      : file_(file, std::fclose), name_(&name) {
    check(file != nullptr);
  }

  void write_and_close(const std::function<void(std::ostream&)>& write) {
    std::ostream stream(this);
    stream.exceptions(std::ios::badbit);
    write(stream);
    check(std::fclose(file_.release()) == 0);
  }

 protected:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    throw_if_terminating();
    check(count == 0 || std::fwrite(bytes, count, 1, file_.get()) == 1);
    return count;
  }

  int_type overflow(int_type byte) override {
    check(byte == EOF || std::fputc(byte, file_.get()) != EOF);
    return traits_type::not_eof(byte);
  }

 private:
  void check(bool has_succeeded) const {
    if (!has_succeeded) check_written(*name_, {errno, std::generic_category()});
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  const std::filesystem::path* name_;
};

/// The descriptor of this process that a path such as /dev/stdout or /dev/fd/3 leads to.
std::optional<int> descriptor_behind(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMaxLinks && !error; ++links) {
    if (std::filesystem::equivalent(path.parent_path() / ".", "/proc/self/fd", error)) {
      const std::string name = path.filename();
      const char* end = name.data() + name.size();
      int descriptor = 0;
      const auto [stop, failure] = std::from_chars(name.data(), end, descriptor);
      return failure == std::errc{} && stop == end ? std::optional(descriptor) : std::nullopt;
    }
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  return std::nullopt;
}

/// Opening its file anew would lose the descriptor's position, and that it appends. Null if it
/// fails.
std::FILE* open_duplicate(int descriptor) {
  const int duplicate = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (duplicate < 0) return nullptr;
  std::FILE* file = fdopen(duplicate, "w");
  if (file == nullptr) close(duplicate);
  return file;
}

}  // namespace

std::string write_failure(int code) {
  const std::string reason = std::generic_category().message(code);
  return code == ENOSPC || code == EDQUOT ? fmt::format("the disk is full ({})", reason) : reason;
}

void replace_file(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write) {
  if (const std::optional<int> descriptor = descriptor_behind(path)) {
    return FileSink(open_duplicate(*descriptor), path).write_and_close(write);
  }
  std::error_code error;
  // A pipe or a device must be written to, not replaced; a link is followed.
  const std::filesystem::file_status old = std::filesystem::status(path, error);
  if (std::filesystem::is_other(old)) {
    return FileSink(std::fopen(path.c_str(), "we"), path).write_and_close(write);
  }
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  check_written(path, error);
  const std::filesystem::path draft = fmt::format("{}.{}.part", target.string(), getpid());
  const auto write_draft = [&](std::ostream& file) {
    // Before there is anything to read. A failure means that the file system has no permissions.
    if (std::filesystem::is_regular_file(old)) {
      std::filesystem::permissions(draft, old.permissions() & std::filesystem::perms::all, error);
    }
    write(file);
  };
  const DeferredTermination deferred;
  try {
    FileSink(std::fopen(draft.c_str(), "we"), path).write_and_close(write_draft);
    std::filesystem::rename(draft, target, error);
    check_written(path, error);
  } catch (...) {
    std::filesystem::remove(draft, error);
    throw;
  }
}

}  // namespace tilewright
