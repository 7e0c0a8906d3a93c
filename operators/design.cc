#include "operators/design.h"

#include <algorithm>
#include <cmath>

#include "ir/kernel_index.h"
#include "support/map_to_vector.h"

namespace tilewright::operators {
namespace {

/// How far a kernel may count beyond a tensor's end, to round it up to whole tiles.
constexpr int64_t kMostOvershoot = int64_t{1} << 28;

constexpr double kSecondsPerLaunch = 2e-6;
constexpr double kSecondsPerWait = 0.8e-6;
constexpr double kShareOfPeakRate = 0.88;
/// What an access at random costs: in cycles of one processor if L2 holds it, and else in bytes.
constexpr double kCyclesInL2 = 2.5;
constexpr double kBytesPerMiss = 128;
/// The registers of a typical thread allow no more than so many on one processor.
constexpr int64_t kTypicalResidentThreads = 1536;

constexpr double kCyclesPerCpuStep = 3;
constexpr int64_t kStepsWorthAWorker = 16384;

}  // namespace

Design::Design(const Program& program, const Target& target, Decide decide,
               std::span<const int64_t> sizes)
    : program_(&program), target_(&target), decide_(std::move(decide)), plan_{target.arch} {
  for (const Var& size : program.sizes) {
    plan_.sizes.push_back(
        {kir::make_variable(size.name(), kir::integer_type(size.range())), size.range()});
    largest_.push_back(size.range().max);
  }
  sizes_ = sizes.empty() ? largest_ : std::vector(sizes.begin(), sizes.end());
  for (const auto& buffer : program.buffers) {
    int64_t elements = 1;
    for (const Index& each : buffer->shape) elements *= std::max<int64_t>(each.range().max, 1);
    if (kir::integer_type({0, elements + kMostOvershoot}) == DType::kI64) wide_ = DType::kI64;
  }
  for (const auto& buffer : program.buffers) {
    std::vector<Expr> shape;
    for (const Index& each : buffer->shape) shape.push_back(extent(each));
    plan_.globals.push_back(kir::dense_global(buffer->name, buffer->type, shape, buffer->role));
  }
}

// ---- Decisions ----

size_t Design::choose(std::string name, const std::vector<Option>& options) {
  Question question{std::move(name)};
  for (const Option& option : options) {
    if (option.is_legal) question.legal.push_back(option.name);
    if (option.is_legal && option.is_worth_trying) question.offered.push_back(option.name);
  }
  if (question.offered.empty() && !question.legal.empty()) question.offered = {question.legal[0]};
  return std::ranges::find(options, decide_(question), &Option::name) - options.begin();
}

int64_t Design::choose(std::string name, const std::vector<int64_t>& legal,
                       const std::function<bool(int64_t)>& is_worth_trying) {
  const std::vector<Option> options = map_to_vector(legal, [&](int64_t number) {
    return Option{std::to_string(number), true, !is_worth_trying || is_worth_trying(number)};
  });
  return legal[choose(std::move(name), options)];
}

int64_t Design::choose_workers(int64_t steps) {
  constexpr int64_t kMostWorkers = 1024;
  const int64_t useful = std::clamp<int64_t>(steps / kStepsWorthAWorker, 1,
                                             std::min(target_->processors, kMostWorkers));
  std::vector<int64_t> counts;
  for (int64_t count = kMostWorkers; count > 0; --count) counts.push_back(count);
  return choose("workers", counts, [&](int64_t count) {
    return count == useful || count == useful / 2 || count == useful / 4;
  });
}

// ---- Sizes ----

Expr Design::extent(const Index& extent) const {
  return widened(kir::from_index(extent, [&](const Var& size) -> Expr {
    return plan_.sizes[std::ranges::find(program_->sizes, size) - program_->sizes.begin()].variable;
  }));
}

Expr Design::product(std::span<const Index> extents) const {
  Expr total = widened(1);
  for (const Index& each : extents) total = total * extent(each);
  return total;
}

double Design::amount(const Expr& expr) const {
  return static_cast<double>(plan_.evaluate(expr, sizes_));
}

// ---- Memory and kernels ----

Memory Design::temporary(std::string name, DType type, const Expr& elements) {
  kir::Global& global = plan_.globals.emplace_back(
      kir::dense_global(std::move(name), type, {elements}, BufferRole::kTemporary));
  global.alignment = kWidestAccessBytes;
  return global.memory;
}

void Design::assume_aligned(const Memory& memory, int64_t width) {
  int64_t& alignment = std::ranges::find(plan_.globals, memory, &kir::Global::memory)->alignment;
  alignment = std::max(alignment, std::min(width * byte_size(memory->type), kWidestAccessBytes));
}

void Design::launch(KernelBuilder&& builder, const Effort& effort) {
  kir::Kernel kernel = std::move(builder).finish();
  kernel.resident_ctas = effort.resident_ctas;
  if (target_->is_cpu()) {
    seconds_ += std::max(effort.streamed / target_->dram_bytes_per_second,
                         effort.waits * kCyclesPerCpuStep / target_->clock_hz);
  } else if (kernel.shared_bytes > target_->shared_bytes_per_cta) {
    refuse("it needs {} bytes of shared memory, and a CTA has {}", kernel.shared_bytes,
           target_->shared_bytes_per_cta);
  } else if (most(kernel.ctas) > Target::kMaxGrid) {
    refuse("it needs {} CTAs, and a grid has {}", most(kernel.ctas), Target::kMaxGrid);
  } else {
    seconds_ += seconds_on_gpu(kernel, effort);
  }
  plan_.kernels.push_back(std::move(kernel));
}

double Design::seconds_on_gpu(const kir::Kernel& kernel, const Effort& effort) const {
  const Target& target = *target_;
  const int64_t resident = std::max<int64_t>(
      1, std::min(std::min(target.threads_per_processor, kTypicalResidentThreads) / kernel.threads,
                  target.shared_bytes_per_processor /
                      (kernel.shared_bytes + target.reserved_shared_bytes() + 1)));
  const auto processors = static_cast<double>(target.processors);
  const double waves = std::ceil(amount(kernel.ctas) / processors / static_cast<double>(resident));
  const double rate = kShareOfPeakRate * target.dram_bytes_per_second;
  const double per_scattered = 2 * effort.footprint <= static_cast<double>(target.l2_bytes)
                                   ? kCyclesInL2 / (processors * target.clock_hz)
                                   : kBytesPerMiss / rate;
  return kSecondsPerLaunch +
         std::hypot((effort.streamed / rate) + (effort.scattered * per_scattered),
                    waves * effort.waits * kSecondsPerWait);
}

}  // namespace tilewright::operators
