#include "runtime/cpu_runner.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory_resource>
#include <system_error>
#include <utility>

#include "ir/cpu_entry.h"
#include "runtime/processor.h"

namespace tilewright {
namespace {

thread_local int thread_limit = 0;

// GCC's OpenMP keeps a pool for each thread that has opened a parallel region, ours or another
// library's. A child of `fork` inherits the pool but not its threads, and would wait for them for
// ever. A region of one thread does not touch the pool.
thread_local bool forks_with_other_threads = false;
thread_local bool may_have_lost_pool = false;

bool has_other_threads() {
  constexpr nlink_t kLinksOfOneThread = 3;  // The folder has two links, and one for each thread.
  struct stat tasks{};
  return stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink != kLinksOfOneThread;
}

// From the start, since a child may be the first to load a kernel.
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { forks_with_other_threads = has_other_threads(); }, nullptr,
                   [] { may_have_lost_pool = may_have_lost_pool || forks_with_other_threads; });

/// A file that is in no folder, and so is gone with the process. A profiler shows its `name`.
int file_holding(std::string_view bytes, const std::string& name) {
  constexpr size_t kLongestName = 249;
  const int file = memfd_create(name.substr(0, kLongestName).c_str(), MFD_CLOEXEC);
  while (file >= 0 && !bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) bytes.remove_prefix(written);
  }
  if (file >= 0 && bytes.empty()) return file;
  const int error = errno;
  if (file >= 0) close(file);
  fail<Error>("cannot load a kernel: {}", std::system_category().message(error));
}

/// The OpenMP runtime's threads outlive a kernel, so its code must not be unloaded with it.
void keep_openmp_of(void* library) {
  Dl_info runtime{};
  const void* function = dlsym(library, "omp_get_thread_num");
  if (function != nullptr && dladdr(function, &runtime) != 0) {
    dlopen(runtime.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

/// The loader takes a path that it has loaded before for the same library, and descriptors' numbers
/// recur. A mapped file's inode does not, so its bits are spelled into the path, as "./" and "/".
std::string unique_path_of(int file) {
  struct stat status{};
  ensure(fstat(file, &status) == 0, "an open file has an inode");
  std::string path = "/proc/self/fd/./";
  for (ino_t bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 == 1 ? "./" : "/";
  return path + std::to_string(file);
}

Owned<void> open_image(std::string_view image, const std::string& name) {
  const int file = file_holding(image, name);
  void* library = dlopen(unique_path_of(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  close(file);
  if (library == nullptr) {
    fail<Error>("cannot load a kernel: {}", dlerror());
  }
  keep_openmp_of(library);
  return {library, dlclose};
}

}  // namespace

ThreadLimit::ThreadLimit(int threads) : before_(std::exchange(thread_limit, threads)) {}
ThreadLimit::~ThreadLimit() { thread_limit = before_; }

CpuRunner::CpuRunner(kir::Plan plan, const Binary& binary) : Executable(std::move(plan)) {
  ensure(!binary.image.empty(), "a kernel is compiled before it is loaded");
  if (!cpu_runs(binary.arch)) {
    fail<InputError>("a kernel for {} cannot run on this CPU, which is {}", arch_name(binary.arch),
                     this_cpu().arch_name());
  }
  const std::vector<kir::Kernel>& kernels = this->plan().kernels;
  library_ = open_image(binary.image, kernels.empty() ? "tw_empty" : kernels.back().name);
  entry_ = reinterpret_cast<Entry*>(dlsym(library_.get(), kir::kCpuEntry));
  if (entry_ == nullptr) fail<Error>("cannot load a kernel: it lacks {}", kir::kCpuEntry);
  const std::string preparation = std::string(kir::kCpuEntry) + kir::kCpuPreparationSuffix;
  preparation_ = reinterpret_cast<Entry*>(dlsym(library_.get(), preparation.c_str()));
  get_max_threads_ = reinterpret_cast<int (*)()>(dlsym(library_.get(), "omp_get_max_threads"));
  set_num_threads_ = reinterpret_cast<void (*)(int)>(dlsym(library_.get(), "omp_set_num_threads"));
}

void CpuRunner::launch(const Arguments& arguments) const {
  check_arguments(plan(), arguments);
  std::array<std::byte, 512> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::vector<void*> arrays(plan().globals.size(), &arena);
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = address_of(i, arguments);
  const int limit = may_have_lost_pool ? 1 : thread_limit;
  const int allowed = limit > 0 && get_max_threads_ != nullptr ? get_max_threads_() : 0;
  if (allowed > limit) set_num_threads_(limit);
  if (preparation_ != nullptr && arguments.part != PlanPart::kLaunch) {
    preparation_(arrays.data(), arguments.sizes.data());
  }
  if (arguments.part != PlanPart::kPrepare) entry_(arrays.data(), arguments.sizes.data());
  if (allowed > limit) set_num_threads_(allowed);
}

void CpuRunner::copy(void* to, const void* from, int64_t bytes, CUstream_st* /*stream*/) const {
  std::memcpy(to, from, bytes);
}

}  // namespace tilewright
