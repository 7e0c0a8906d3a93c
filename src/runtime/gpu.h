// The driver's objects, each with one owner. Every member makes its context current for as long as
// it needs it, and throws Error if the driver reports one.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "runtime/compile.h"
#include "runtime/device_memory.h"

// The driver's handles point to these, and so does cudaStream_t.
struct CUctx_st;
struct CUevent_st;
struct CUgraphExec_st;
struct CUkern_st;
struct CUlib_st;
struct CUstream_st;

namespace tilewright {

/// The calling thread's current context, if it has one on that device; else the device's primary
/// context, which then stays until the process ends, since making it takes 0.3 s.
class Context {
 public:
  explicit Context(int device);

  /// This one, unless the calling thread has a current one.
  CUctx_st* unless_one_is_current() const;

  /// The card's compute capability, times ten.
  int capability() const { return capability_; }
  CUctx_st* handle() const { return handle_; }

 private:
  CUctx_st* handle_ = nullptr;
  int capability_ = 0;
};

/// Makes a context the calling thread's current one, and afterwards restores the one before.
class ContextScope {
 public:
  explicit ContextScope(const Context& context) : ContextScope(context.handle()) {}
  explicit ContextScope(CUctx_st* context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
};

/// A queue of work that is not ordered with the default stream.
class Stream {
 public:
  explicit Stream(const Context& context);

  const Context& context() const { return context_; }
  CUstream_st* handle() const { return handle_.get(); }

  void fill(std::byte* to, int64_t bytes, std::byte value) const;
  void copy(std::byte* to, const std::byte* from, int64_t bytes) const;
  /// These two wait for the copy, and so for all that was queued before it.
  void upload(std::byte* to, std::span<const std::byte> from) const;
  void download(std::span<std::byte> to, const std::byte* from) const;
  void synchronize() const;

 private:
  Context context_;
  Owned<CUstream_st> handle_;
};

/// Times work by the device's clock, between two events.
class Stopwatch {
 public:
  explicit Stopwatch(const Context& context);

  /// The microseconds taken by what `enqueue` puts on `stream`. Waits for it.
  double time(const Stream& stream, const std::function<void()>& enqueue) const;

 private:
  Owned<CUevent_st> start_;
  Owned<CUevent_st> end_;
};

/// What `enqueue` puts on `stream`, captured instead of run.
class Graph {
 public:
  Graph(const Stream& stream, const std::function<void()>& enqueue);

  void replay(const Stream& stream) const;

 private:
  Owned<CUgraphExec_st> handle_;
};

/// A kernel of a loaded Module, with all that is the same at each launch.
struct Function {
  std::string name;
  CUkern_st* handle = nullptr;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
  bool dependent_launch = false;

  /// `parameters` point to the values. It runs in the current context.
  void launch(int64_t ctas, std::span<void*> parameters, CUstream_st* stream) const;
};

/// Machine code that belongs to no context. It is loaded into `context` at once, and into any other
/// at its first launch there. Once neither it nor a graph needs the code, the next Module unloads
/// it.
class Module {
 public:
  /// Throws InputError if the card cannot run that architecture.
  Module(const Context& context, const Binary& binary);

  Function function(const std::string& name, int64_t threads, int64_t shared_bytes = 0) const;

  /// As Arguments::shares_with_capture asks, in the current context.
  void share_with_capture(CUstream_st* stream) const;

 private:
  Context context_;
  std::shared_ptr<CUlib_st> handle_;
};

}  // namespace tilewright
