#include "search/measure/compiler_pool.h"

#include <utility>

#include "runtime/nvrtc_library.h"
#include "search/measure/protocol.h"
#include "support/log.h"

namespace tilewright {

std::shared_ptr<CompilerPool> CompilerPool::shared() {
  struct Shared {
    std::mutex mutex;
    std::weak_ptr<CompilerPool> pool;
  };
  // Never destroyed, since a thread may still be tuning at exit.
  static Shared& instance = *new Shared;
  const std::scoped_lock lock(instance.mutex);
  std::shared_ptr<CompilerPool> pool = instance.pool.lock();
  if (!pool) instance.pool = pool = std::make_shared<CompilerPool>();
  return pool;
}

CompilerPool::~CompilerPool() {
  if (warming_.valid()) warming_.wait();
  for (const std::unique_ptr<Process>& compiler : idle_) compiler->kill();
}

void CompilerPool::warm_up(int count, int arch) {
  const std::scoped_lock lock(mutex_);
  if (warming_.valid() && warming_.wait_for(Seconds()) != std::future_status::ready) return;
  warming_ = std::async(std::launch::async, [this, arch, lacking = count - std::ssize(idle_)] {
    const std::string request = protocol::encode(
        protocol::Compilation{R"(extern "C" __global__ void nothing() {})", arch, true});
    try {
      for (int64_t i = 0; i < lacking; ++i) {
        auto compiler = std::make_unique<Process>(find_worker());
        compiler->channel().send(request);
        keep(std::move(compiler));
      }
      // This process needs NVRTC's version to store a winner's machine code.
      nvrtc_library();
    } catch (const Error& error) {
      // The first compile meets the same, and reports it.
      log(LogLevel::kDebug, "a compiler did not start: {}", error.what());
    }
  });
}

std::unique_ptr<Process> CompilerPool::take() {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return std::make_unique<Process>(find_worker());
  }
  std::unique_ptr<Process> compiler = std::move(idle_.back());
  idle_.pop_back();
  return compiler;
}

void CompilerPool::keep(std::unique_ptr<Process> compiler) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(compiler));
}

Binary CompilerPool::compile(const std::string& source, int arch) {
  check_deadline();
  const std::string request = protocol::encode(protocol::Compilation{source, arch});
  // A compiler that is lost may have been killed from outside, so a new one gets a second try.
  for (const bool is_last : {false, true}) {
    std::unique_ptr<Process> compiler = is_last ? std::make_unique<Process>(find_worker()) : take();
    protocol::Reply reply;
    try {
      compiler->channel().send(request);
      reply = protocol::decode_reply(compiler->channel().receive());
    } catch (const Hangup&) {
      if (!is_last) continue;
      fail<Error>("the process of NVRTC {}",
                  compiler->stop().value_or(Process::End{"has gone"}).description);
    }
    if (Binary* binary = std::get_if<Binary>(&reply)) {
      keep(std::move(compiler));
      return std::move(*binary);
    }
    // If NVRTC is missing, this says so as NoCompiler.
    nvrtc_library();
    throw Error(std::get<protocol::Failure>(reply).message);
  }
  bug("the last try returns or throws");
}

}  // namespace tilewright
