#include "runtime/gpu.h"

#include <bit>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/driver.h"

namespace tilewright {
namespace {

CUdeviceptr device_pointer(const std::byte* pointer) { return std::bit_cast<CUdeviceptr>(pointer); }

/// Takes over an object, to `destroy` it in its context.
template <typename Object, typename Handle>
Owned<Object> own(const Context& context, Object* object,
                  const DriverFunction<CUresult(Handle)>& destroy) {
  return {object, [handle = context.handle(), &destroy](Object* owned) {
            if (!driver().cuCtxPushCurrent.attempt(handle)) return;
            destroy.attempt(reinterpret_cast<Handle>(owned));
            CUcontext popped = nullptr;
            driver().cuCtxPopCurrent.attempt(&popped);
          }};
}

Owned<CUevent_st> make_event(const Context& context) {
  const ContextScope scope(context);
  CUevent event = nullptr;
  driver().cuEventCreate(&event, CU_EVENT_DEFAULT);
  return own(context, event, driver().cuEventDestroy);
}

Owned<CUgraph_st> capture(const Stream& stream, const std::function<void()>& enqueue) {
  CUgraph graph = nullptr;
  driver().cuStreamBeginCapture(stream.handle(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    enqueue();
  } catch (...) {
    if (driver().cuStreamEndCapture.attempt(stream.handle(), &graph)) {
      driver().cuGraphDestroy.attempt(graph);
    }
    throw;
  }
  driver().cuStreamEndCapture(stream.handle(), &graph);
  return own(stream.context(), graph, driver().cuGraphDestroy);
}

/// Libraries that nothing uses any more. Their last owner cannot unload them: a garbage collector
/// may end it during a capture, which unloading would invalidate, and a graph ends it on a thread
/// of the driver's, which must not call the driver.
class RetiredLibraries {
 public:
  /// Never destroyed, since a graph or a static Kernel may end at exit.
  static RetiredLibraries& instance() {
    static RetiredLibraries& retired = *new RetiredLibraries;
    return retired;
  }

  void add(CUlibrary library) {
    const std::scoped_lock lock(mutex_);
    libraries_.push_back(library);
  }

  void unload() {
    std::unique_lock lock(mutex_);
    const std::vector<CUlibrary> libraries = std::exchange(libraries_, {});
    lock.unlock();
    if (libraries.empty()) return;
    // In the default mode, another thread's capture forbids it too.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver().cuThreadExchangeStreamCaptureMode(&mode);
    for (CUlibrary library : libraries) driver().cuLibraryUnload.attempt(library);
    driver().cuThreadExchangeStreamCaptureMode(&mode);
  }

 private:
  std::mutex mutex_;
  std::vector<CUlibrary> libraries_;
};

}  // namespace

Context::Context(int device) {
  const CUdevice wanted = driver().device(device);
  capability_ = driver().capability(wanted);
  driver().cuCtxGetCurrent(&handle_);
  if (handle_ != nullptr) {
    CUdevice current = 0;
    if (driver().cuCtxGetDevice.attempt(&current) && current == wanted) return;
  }
  driver().cuDevicePrimaryCtxRetain(&handle_, wanted);
}

CUctx_st* Context::unless_one_is_current() const {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  return current != nullptr ? current : handle_;
}

ContextScope::ContextScope(CUctx_st* context) {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  pushed_ = current != context;
  if (pushed_) driver().cuCtxPushCurrent(context);
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent.attempt(&popped);
}

DeviceMemory::DeviceMemory(const Context& context, int64_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  const ContextScope scope(context);
  CUdeviceptr pointer = 0;
  explained([&] { driver().cuMemAlloc(&pointer, bytes); }, "{} bytes", bytes);
  data_ = own(context, std::bit_cast<std::byte*>(pointer), driver().cuMemFree);
}

Stream::Stream(const Context& context) : context_(context) {
  const ContextScope scope(context_);
  CUstream stream = nullptr;
  driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  handle_ = own(context_, stream, driver().cuStreamDestroy);
}

void Stream::fill(std::byte* to, int64_t bytes, std::byte value) const {
  if (bytes == 0) return;
  const ContextScope scope(context_);
  driver().cuMemsetD8Async(device_pointer(to), static_cast<unsigned char>(value), bytes, handle());
}

void Stream::copy(std::byte* to, const std::byte* from, int64_t bytes) const {
  if (bytes == 0) return;
  const ContextScope scope(context_);
  driver().cuMemcpyDtoDAsync(device_pointer(to), device_pointer(from), bytes, handle());
}

void Stream::upload(std::byte* to, std::span<const std::byte> from) const {
  const ContextScope scope(context_);
  if (!from.empty()) {
    driver().cuMemcpyHtoDAsync(device_pointer(to), from.data(), from.size(), handle());
  }
  synchronize();
}

void Stream::download(std::span<std::byte> to, const std::byte* from) const {
  const ContextScope scope(context_);
  if (!to.empty()) driver().cuMemcpyDtoHAsync(to.data(), device_pointer(from), to.size(), handle());
  synchronize();
}

void Stream::synchronize() const {
  const ContextScope scope(context_);
  driver().cuStreamSynchronize(handle());
}

Stopwatch::Stopwatch(const Context& context)
    : start_(make_event(context)), end_(make_event(context)) {}

double Stopwatch::time(const Stream& stream, const std::function<void()>& enqueue) const {
  const ContextScope scope(stream.context());
  driver().cuEventRecord(start_.get(), stream.handle());
  enqueue();
  driver().cuEventRecord(end_.get(), stream.handle());
  driver().cuEventSynchronize(end_.get());
  float milliseconds = 0;
  driver().cuEventElapsedTime(&milliseconds, start_.get(), end_.get());
  return 1e3 * milliseconds;
}

Graph::Graph(const Stream& stream, const std::function<void()>& enqueue) {
  const ContextScope scope(stream.context());
  const Owned<CUgraph_st> graph = capture(stream, enqueue);
  CUgraphExec executable = nullptr;
  driver().cuGraphInstantiate(&executable, graph.get(), 0);
  handle_ = own(stream.context(), executable, driver().cuGraphExecDestroy);
  // Otherwise the first replay would pay for it.
  driver().cuGraphUpload(executable, stream.handle());
}

void Graph::replay(const Stream& stream) const {
  const ContextScope scope(stream.context());
  driver().cuGraphLaunch(handle_.get(), stream.handle());
}

void Function::launch(int64_t ctas, std::span<void*> parameters, CUstream_st* stream) const {
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  // The size of a cluster is compiled into the kernel.
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(ctas),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(shared_bytes),
                              .hStream = stream,
                              .attrs = &overlap,
                              .numAttrs = dependent_launch ? 1U : 0U};
  auto* const kernel = reinterpret_cast<CUfunction>(handle);
  explained([&] { driver().cuLaunchKernelEx(&config, kernel, parameters.data(), nullptr); },
            "the kernel {} on {} CTAs of {} threads and {} shared bytes", name, ctas, threads,
            shared_bytes);
}

Module::Module(const Context& context, const Binary& binary) : context_(context) {
  ensure(!binary.image.empty(), "a kernel is compiled before it is loaded");
  if (!runs_on(binary.arch, context.capability())) {
    fail<InputError>("a kernel for sm_{} cannot run on this card, which is sm_{}", binary.arch,
                     context.capability());
  }
  const ContextScope scope(context_);
  RetiredLibraries::instance().unload();
  CUlibrary library = nullptr;
  const std::string& code =
      takes_cubin(binary.arch, context.capability()) ? binary.image : binary.ptx;
  explained(
      [&] {
        driver().cuLibraryLoadData(&library, code.c_str(), nullptr, nullptr, 0, nullptr, nullptr,
                                   0);
      },
      "sm_{} code on an sm_{} card", binary.arch, context.capability());
  handle_ = {library, [](CUlibrary owned) { RetiredLibraries::instance().add(owned); }};
}

void Module::share_with_capture(CUstream_st* stream) const {
  if (stream == nullptr) return;  // The default stream cannot be captured.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  // If the stream cannot be asked, the launch will say why.
  if (!driver().get_capture_info.attempt(stream, &status, nullptr, &graph, nullptr, nullptr) ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return;
  }
  // The driver passes a user object on to the graph's clones and executables, and ends it after
  // their last launch. If it refuses one, the share is never given up, which is safe.
  using Share = std::shared_ptr<CUlib_st>;
  CUuserObject object = nullptr;
  const auto give_up = [](void* share) { delete static_cast<Share*>(share); };
  if (driver().cuUserObjectCreate.attempt(&object, new Share(handle_), give_up, 1,
                                          CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)) {
    driver().cuGraphRetainUserObject.attempt(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  }
}

Function Module::function(const std::string& name, int64_t threads, int64_t shared_bytes) const {
  const ContextScope scope(context_);
  CUkernel found = nullptr;
  const auto look_up = [&] {
    driver().cuLibraryGetKernel(&found, handle_.get(), name.c_str());
    int devices = 0;
    driver().cuDeviceGetCount(&devices);
    for (int ordinal = 0; ordinal < devices; ++ordinal) {
      const CUdevice device = driver().device(ordinal);
      if (driver().capability(device) != context_.capability()) continue;
      // Without this, a CTA gets at most 48 KB.
      driver().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    static_cast<int>(shared_bytes), found, device);
    }
    CUfunction loaded = nullptr;
    driver().cuKernelGetFunction(&loaded, found);
  };
  explained(look_up, "the kernel {} with {} shared bytes", name, shared_bytes);
  return {.name = name, .handle = found, .threads = threads, .shared_bytes = shared_bytes};
}

}  // namespace tilewright
