#include <array>

#include "codegen/cuda_helpers.h"

namespace tilewright {
namespace {

constexpr auto kMachineHelpers = std::to_array<CudaHelper>({
    // Places.
    {.name = "lane_index", .definition = R"cuda(
__device__ __forceinline__ int lane_index() { return threadIdx.x % 32; })cuda"},
    {.name = "warp_index", .definition = R"cuda(
// The shuffle tells the compiler that all lanes agree, so that it can use uniform registers.
__device__ __forceinline__ int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); })cuda"},
    {.name = "warp_among", .uses = "warp_index", .definition = R"cuda(
// Without its range, guards that always hold stay, as branches between loads.
template <unsigned kWarps>
__device__ __forceinline__ int warp_among() {
  const unsigned warp = warp_index();
  __builtin_assume(warp < kWarps);
  return warp;
})cuda"},
    {.name = "is_unelected", .definition = R"cuda(
__device__ __forceinline__ int is_unelected() {
  int lost;
  asm volatile("{ .reg .pred won; elect.sync _|won, 0xffffffff; selp.s32 %0, 0, 1, won; }" : "=r"(lost));
  return lost;
})cuda"},

    // Data.
    {.name = "load_if", .definition = R"cuda(
template <typename Unit>
__device__ __forceinline__ void load_if(void* to, const void* from, int wanted) {
  if constexpr (sizeof(Unit) == 16) {
    uint4& x = *static_cast<uint4*>(to);
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(x.x), "+r"(x.y), "+r"(x.z), "+r"(x.w) : "l"(from), "r"(wanted));
  } else if constexpr (sizeof(Unit) == 8) {
    uint2& x = *static_cast<uint2*>(to);
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p ld.global.v2.b32 {%0, %1}, [%2]; }"
                 : "+r"(x.x), "+r"(x.y) : "l"(from), "r"(wanted));
  } else if constexpr (sizeof(Unit) == 4) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
                 : "+r"(*static_cast<unsigned*>(to)) : "l"(from), "r"(wanted));
  } else if constexpr (sizeof(Unit) == 2) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b16 %0, [%1]; }"
                 : "+h"(*static_cast<unsigned short*>(to)) : "l"(from), "r"(wanted));
  } else {
    unsigned x = *static_cast<unsigned char*>(to);
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u8 %0, [%1]; }"
                 : "+r"(x) : "l"(from), "r"(wanted));
    *static_cast<unsigned char*>(to) = x;
  }
})cuda"},
    {.name = "load_or", .uses = "load_if", .definition = R"cuda(
template <typename Element>
__device__ __forceinline__ Element load_or(const Element* from, int wanted, Element otherwise) {
  load_if<Element>(&otherwise, from, wanted);
  return otherwise;
})cuda"},
    {.name = "copy_as", .definition = R"cuda(
template <typename Unit>
__device__ __forceinline__ void copy_as(void* to, const void* from) {
  *static_cast<Unit*>(to) = *static_cast<const Unit*>(from);
})cuda"},
    {.name = "shuffle_xor", .definition = R"cuda(
template <typename Value>
__device__ __forceinline__ Value shuffle_xor(Value value, int lanes) {
  return __shfl_xor_sync(~0u, value, lanes);
})cuda"},
    {.name = "array_in_rank", .definition = R"cuda(
template <typename Element>
__device__ __forceinline__ const Element* array_in_rank(const Element* array, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(array) : "r"(rank));
  return array;
})cuda"},
    {.name = "TensorMap", .definition = R"cuda(
struct alignas(64) TensorMap {
  unsigned char opaque[128];
};)cuda"},
    {.name = "prefetch_tensor_map", .uses = "TensorMap", .definition = R"cuda(
__device__ __forceinline__ void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
})cuda"},
    {.name = "pin_registers", .definition = R"cuda(
// No access to these registers moves across this call, which emits no instruction.
template <int Count>
__device__ __forceinline__ void pin_registers(float (&array)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(array[i]) :: "memory");
}

template <int Count>
__device__ __forceinline__ void pin_registers(unsigned short (&array)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; i += 2) {
    unsigned pair;
    memcpy(&pair, array + i, sizeof(pair));
    asm volatile("" : "+r"(pair) :: "memory");
    memcpy(array + i, &pair, sizeof(pair));
  }
}

template <typename Integer, int Count>
__device__ __forceinline__ void pin_registers(Integer (&array)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    int word = array[i];
    asm volatile("" : "+r"(word) :: "memory");
    array[i] = word;
  }
})cuda"},

    // Barriers and fences.
    {.name = "named_barrier", .definition = R"cuda(
template <int Threads>
__device__ __forceinline__ void named_barrier(int id) {
  asm volatile("bar.sync %0, %1;" :: "r"(id), "n"(Threads) : "memory");
})cuda"},
    {.name = "cluster_barrier", .definition = R"cuda(
__device__ __forceinline__ void cluster_barrier() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
})cuda"},
    {.name = "shared_cluster_barrier", .definition = R"cuda(
// The first fence completes our loads from other CTAs, and the second publishes our shared memory.
__device__ __forceinline__ void shared_cluster_barrier() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.acq_rel.cta; fence.release.sync_restrict::shared::cta.cluster;"
               "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
#else
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
})cuda"},
    {.name = "relaxed_cluster_barrier", .definition = R"cuda(
__device__ __forceinline__ void relaxed_cluster_barrier() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
})cuda"},
    {.name = "fence_async_proxy", .definition = R"cuda(
__device__ __forceinline__ void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
})cuda"},
    {.name = "fence_mbarrier_init", .uses = "fence_async_proxy", .definition = R"cuda(
__device__ __forceinline__ void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  fence_async_proxy();
})cuda"},
    {.name = "fence_mma", .definition = R"cuda(
__device__ __forceinline__ void fence_mma() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
})cuda"},

    // Queues.
    {.name = "commit_mma", .definition = R"cuda(
__device__ __forceinline__ void commit_mma() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
})cuda"},
    {.name = "wait_mma", .definition = R"cuda(
template <int Pending>
__device__ __forceinline__ void wait_mma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Pending) : "memory");
})cuda"},
    {.name = "commit_bulk", .definition = R"cuda(
__device__ __forceinline__ void commit_bulk() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
})cuda"},
    {.name = "wait_bulk", .definition = R"cuda(
template <int Pending>
__device__ __forceinline__ void wait_bulk() {
  asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(Pending) : "memory");
})cuda"},
    {.name = "commit_copy", .definition = R"cuda(
__device__ __forceinline__ void commit_copy() {
  asm volatile("cp.async.commit_group;" ::: "memory");
})cuda"},
    {.name = "wait_copy", .definition = R"cuda(
template <int Pending>
__device__ __forceinline__ void wait_copy() {
  asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory");
})cuda"},

    // Mbarriers.
    {.name = "mbarrier_init", .definition = R"cuda(
__device__ __forceinline__ void mbarrier_init(unsigned barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :: "r"(barrier), "r"(arrivals) : "memory");
})cuda"},
    {.name = "mbarrier_arrive", .definition = R"cuda(
__device__ __forceinline__ void mbarrier_arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory");
})cuda"},
    {.name = "mbarrier_arrive_after_copies", .definition = R"cuda(
__device__ __forceinline__ void mbarrier_arrive_after_copies(unsigned barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(barrier) : "memory");
})cuda"},
    {.name = "mbarrier_arrive_expect", .definition = R"cuda(
__device__ __forceinline__ void mbarrier_arrive_expect(unsigned barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(barrier), "r"(bytes) : "memory");
})cuda"},
    {.name = "address_in_rank", .definition = R"cuda(
__device__ __forceinline__ unsigned address_in_rank(unsigned address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
})cuda"},
    {.name = "mbarrier_arrive_remote", .uses = "address_in_rank", .definition = R"cuda(
__device__ __forceinline__ void mbarrier_arrive_remote(unsigned barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];"
               :: "r"(address_in_rank(barrier, rank)) : "memory");
})cuda"},
    {.name = "mbarrier_arrive_remote_expect", .uses = "address_in_rank", .definition = R"cuda(
__device__ __forceinline__ void mbarrier_arrive_remote_expect(unsigned barrier, int rank, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], %1;"
               :: "r"(address_in_rank(barrier, rank)), "r"(bytes) : "memory");
})cuda"},
    {.name = "mbarrier_wait", .definition = R"cuda(
__device__ __forceinline__ void mbarrier_wait(unsigned barrier, int parity) {
  asm volatile("{\n"
               ".reg .pred done;\n"
               "RETRY: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
               "@!done bra RETRY;\n"
               "}" :: "r"(barrier), "r"(parity) : "memory");
})cuda"},

    // The launch.
    {.name = "raise_registers", .definition = R"cuda(
template <int Count>
__device__ __forceinline__ void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(Count) : "memory");
})cuda"},
    {.name = "lower_registers", .definition = R"cuda(
template <int Count>
__device__ __forceinline__ void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(Count) : "memory");
})cuda"},
    {.name = "await_previous_kernel", .definition = R"cuda(
__device__ __forceinline__ void await_previous_kernel() {
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
})cuda"},
});

}  // namespace

std::span<const CudaHelper> machine_helpers() { return kMachineHelpers; }

}  // namespace tilewright
