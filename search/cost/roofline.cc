#include "search/cost/roofline.h"

#include <map>

#include "analysis/contraction.h"
#include "analysis/lookups.h"
#include "analysis/program_facts.h"
#include "frontend/workload.h"
#include "ir/dtype.h"
#include "ir/tree.h"
#include "search/measure/candidate.h"

namespace tilewright {
namespace {

// These count the multiply-adds of one processor in a cycle.

double f32_products(const Target& target) {
  // A core has two vector pipes.
  if (target.is_cpu()) return 2 * static_cast<double>(target.lanes());
  return target.arch >= 86 ? 128 : 64;
}

/// By tensor cores, of 16-bit factors. Half the width doubles it.
double matrix_products(const Target& target) {
  if (target.arch >= 100 && target.arch < 120) return 4096;
  if (target.arch == 90) return 2048;
  return target.arch == 80 || target.arch == 87 ? 1024 : 512;
}

double products_per_cycle(const std::array<Expr, 2>& factors, const Program& program,
                          const Target& target) {
  const int64_t bytes = std::max(byte_size(factors[0].type()), byte_size(factors[1].type()));
  if (target.is_cpu()) {
    const bool has_vnni = target.arch == kAvx2Vnni || target.arch == kAvx512Vnni;
    const bool are_integers = !is_float(factors[0].type()) && !is_float(factors[1].type());
    return f32_products(target) * (has_vnni && are_integers && bytes == 1 ? 4 : 1);
  }
  if (bytes > 2 && !program.allow.tf32) return f32_products(target);
  return matrix_products(target) * 2 / static_cast<double>(bytes);
}

double extent_at(const Index& extent, const Program& program, std::span<const int64_t> sizes) {
  return static_cast<double>(value_at(extent, program, sizes));
}

/// For each buffer that a block loads: no more elements than this are read. A strided
/// convolution, for one, may skip most of its input.
std::map<BufferId, double> most_elements_read(const Program& program,
                                              std::span<const int64_t> sizes) {
  std::map<BufferId, double> most;
  for (const BlockSite& block : blocks_of(program)) {
    for (const Access& load : loads_of(*block)) {
      double elements = 1;
      for (const Iterator& iterator : block->iterators) {
        if (mentions(program.load(load), iterator.var)) {
          elements *= extent_at(iterator.extent, program, sizes);
        }
      }
      most[load.buffer] += std::min(elements, most_gathered(program, load).value_or(elements));
    }
  }
  return most;
}

double bytes_used(const Computation& computation, std::span<const int64_t> sizes) {
  const Program& program = computation.program();
  const std::map<BufferId, double> most_read = most_elements_read(program, sizes);
  double bytes = 0;
  for (const BufferRole role : {BufferRole::kInput, BufferRole::kOutput}) {
    for (const BufferId id : program.with_role(role)) {
      if (role == BufferRole::kOutput && !computation.is_written_whole(id)) continue;
      const Buffer& buffer = program.buffer(id);
      double elements = 1;
      for (const Index& extent : buffer.shape) elements *= extent_at(extent, program, sizes);
      if (role == BufferRole::kInput && most_read.contains(id)) {
        elements = std::min(elements, most_read.at(id));
      }
      bytes += elements * static_cast<double>(byte_size(buffer.type));
    }
  }
  return bytes;
}

}  // namespace

Peaks peaks_of(const Workload& workload, const Target& target) {
  const Program& program = impl_of(workload).program;
  double per_cycle = f32_products(target);
  for (const BlockSite& block : blocks_of(program)) {
    if (const auto factors = factors_of(*block)) {
      per_cycle = std::max(per_cycle, products_per_cycle(*factors, program, target));
    }
  }
  return {2 * per_cycle * static_cast<double>(target.processors) * target.clock_hz,
          target.dram_bytes_per_second};
}

Roofline roofline_of(const Workload& workload, std::span<const int64_t> sizes, Peaks peaks) {
  const Program& program = impl_of(workload).program;
  return {count_operations(program, sizes), bytes_used(*computation_of(workload), sizes), peaks};
}

}  // namespace tilewright
