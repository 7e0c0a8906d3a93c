#include "intrinsics/semantics.h"
#include "ir/kernel_index.h"
#include "support/text.h"
#include "tests/intrinsics/exercise.h"

namespace tilewright::kir {
namespace {

/// Writes a shared array out, undoing its swizzle.
For write_out(const PlanBuilder& builder, const Memory& out, const Memory& staged,
              int64_t swizzle) {
  const Variable at = make_variable("at");
  return {at,
          builder.thread,
          staged->elements,
          builder.kernel.threads,
          false,
          block(Store{{out, at}, load({staged, swizzled(Expr(at), staged->type, swizzle)})})};
}

/// Each of 64 threads copies one run. The last 8 runs lie beyond the input, and become zeros.
Exercise exercise_cp_async(DType type, int64_t run, int64_t swizzle) {
  PlanBuilder builder(64);
  builder.plan.arch = 80;
  const Tensor input = random_integers(type, {56 * run}, 1);
  const Memory in = builder.input("in", type, {56 * run});
  const Memory out = builder.output("out", type, {64 * run});
  const Memory staged = builder.shared("staged", type, 64 * run);
  const Var x = Var::below("x", run);
  const Expr first = Expr(builder.thread) * run;
  const IntrinsicName name{"cp_async", {type}, {run}};
  const Call copy{.intrinsic = find_intrinsic(name),
                  .operands = {MemoryTile{{staged, first}, {{x}, x, swizzle}},
                               MemoryTile{{in, first}, {{x}, x}}},
                  .predicate = less(builder.thread, 56)};
  return {to_string(name),
          builder.with(copy, Commit{Queue::kCopy}, Wait{Queue::kCopy}, Barrier{Barrier::Kind::kCta},
                       write_out(builder, out, staged, swizzle)),
          {input},
          tabulated(type, {64 * run},
                    [&](int64_t at) { return at < 56 * run ? input.get(at).as_double() : 0; })};
}

/// One spatial axis of a convolution, and the tap of its filter that is loaded.
struct Window {
  int64_t extent = 0;
  int64_t taps = 1;
  int64_t step = 1;
  int64_t before = 0;
  int64_t after = 0;
  int64_t tap = 0;

  int64_t outputs() const { return ((extent + before + after - taps) / step) + 1; }
};

/// Loads a tap of 32 output pixels from `first` on, out of 3 images. Of the 32 channels that it
/// takes, the last 8 do not exist. With a cluster, the first CTA loads for both.
Exercise exercise_im2col(const std::vector<Window>& windows, int64_t first, int64_t cluster = 1) {
  constexpr int64_t kImages = 3;
  constexpr int64_t kPixels = 32;
  constexpr int64_t kChannels = 40;
  constexpr int64_t kFirstChannel = 16;
  constexpr int64_t kTaken = 32;
  std::vector<int64_t> shape{kImages};
  Im2col im2col{.pixels = kPixels};
  MappedTile box;
  for (const Window& window : windows) {
    shape.push_back(window.extent);
    im2col.lower.push_back(-window.before);
    im2col.upper.push_back(window.after - (window.taps - 1));
    im2col.steps.push_back(window.step);
    box.offsets.emplace_back(window.tap);
  }
  shape.push_back(kChannels);
  // The image of an output pixel, and where its window starts.
  const auto base_of = [&](int64_t pixel) {
    std::vector<int64_t> base(windows.size() + 1);
    for (size_t i = windows.size(); i-- > 0; pixel /= windows[i].outputs()) {
      base[i + 1] = (pixel % windows[i].outputs() * windows[i].step) - windows[i].before;
    }
    base[0] = pixel;
    return base;
  };
  const Tensor input = tabulated(f16, shape, [](int64_t at) { return (at % 2039) + 1; });
  const Tensor expected = tabulated(f16, {kPixels, kTaken}, [&](int64_t at) {
    std::vector<int64_t> place = base_of(first + (at / kTaken));
    for (size_t i = 0; i < windows.size(); ++i) place[i + 1] += windows[i].tap;
    place.push_back(kFirstChannel + (at % kTaken));
    int64_t position = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (place[axis] < 0 || place[axis] >= shape[axis]) return 0.0;
      position = (position * shape[axis]) + place[axis];
    }
    return input.get(position).as_double();
  });

  PlanBuilder builder(32, cluster, cluster);
  const Memory in = builder.input("in", f16, {shape.begin(), shape.end()});
  const Memory out = builder.output("out", f16, {kPixels, kTaken});
  const Memory staged = builder.shared("staged", f16, kPixels * kTaken);
  const Address landed{builder.shared("landed", DType::kI64, 1), 0};
  const Global& global = builder.plan.globals[0];
  std::vector<Expr> channels(shape.size(), 1);
  channels.back() = kTaken;
  box.map = std::make_shared<const TensorMapInfo>(
      TensorMapInfo{"in_map", in, global.shape, global.strides, channels, 64, im2col});
  builder.kernel.maps = {box.map};
  for (const int64_t coordinate : base_of(first)) box.corner.emplace_back(coordinate);
  box.corner.emplace_back(kFirstChannel);

  const Var y = Var::below("y", kPixels);
  const Var x = Var::below("x", kTaken);
  const IntrinsicName name{"tma_load_im2col", {f16}, {kPixels, kTaken}};
  const Call copy{find_intrinsic(name),
                  {MemoryTile{{staged, 0}, {{y, x}, y * kTaken + x, 64}}, box},
                  landed,
                  cluster > 1 ? Expr(3) : Expr()};
  const Barrier meet{.kind = cluster > 1 ? Barrier::Kind::kCluster : Barrier::Kind::kCta,
                     .relaxed = cluster > 1};
  const Expr leads = equal(lane_id(), 0);
  return {
      fmt::format("{} of [{}], cluster {}", to_string(name), join(shape, ", "), cluster),
      builder.with(
          when(leads, MbarrierInit{landed, 1}, Fence{Fence::Kind::kMbarrierInit}), meet,
          when(leads, MbarrierArrive{landed, 2 * kPixels * kTaken}, when(equal(cta_id(), 0), copy)),
          MbarrierWait{landed, 0},
          when(equal(cta_id(), cluster - 1), write_out(builder, out, staged, 64)),
          Barrier{meet.kind}),
      {input},
      expected};
}

Exercise exercise_stmatrix(int64_t columns, bool transposed) {
  PlanBuilder builder;
  const Tensor input = tabulated(f16, {16, columns}, std::identity{});
  const Memory in = builder.input("in", f16, {16, columns});
  const Memory out = builder.output("out", f16, {16 * columns});
  const Memory staged = builder.shared("staged", f16, 16 * columns);
  const Memory held = make_memory("held", f16, Scope::kRegister, columns / 2);
  const Fragment fragment = accumulator_fragment(Unit::kWarp, columns);
  const Variable reg = make_variable("reg");
  const Expr position =
      from_index(fragment.element[0] * columns + fragment.element[1],
                 [&](const Var& var) { return var == fragment.reg ? Expr(reg) : lane_id(); });
  const Var y = Var::below("y", 16);
  const Var x = Var::below("x", columns);
  const IntrinsicName name{"stmatrix", {f16}, {columns}};
  const Call store{
      find_intrinsic(name),
      {MemoryTile{{staged, 0}, {{y, x}, transposed ? x * 16 + y : y * columns + x, 32}},
       RegisterTile{{held, 0}}}};
  return {
      to_string(name) + (transposed ? ", transposed" : ""),
      builder.with(Declare{held},
                   unrolled(repeat(reg, held->elements, Store{{held, reg}, load({in, position})})),
                   store, Barrier{Barrier::Kind::kWarp}, write_out(builder, out, staged, 32)),
      {input},
      tabulated(f16, {16 * columns},
                [&](int64_t at) { return transposed ? (at % 16 * columns) + (at / 16) : at; })};
}

Exercise exercise_shuffle(DType type, int64_t lanes) {
  PlanBuilder builder(64);
  builder.plan.arch = 75;
  const Memory in = builder.input("in", type, {64});
  const Memory out = builder.output("out", type, {64});
  const Variable theirs = make_variable("theirs", type);
  return {fmt::format("a shuffle of {}", to_string(type)),
          builder.with(Shuffle{theirs, load({in, builder.thread}), lanes},
                       Store{{out, builder.thread}, theirs}),
          {tabulated(type, {64}, std::identity{})},
          tabulated(type, {64}, [&](int64_t at) { return at ^ lanes; })};
}

/// Each of two CTAs writes out what the other has staged: one element by a load, and 4 by a move.
Exercise exercise_remote_reads() {
  PlanBuilder builder(32, 2, 2);
  const Memory in = builder.input("in", f32, {2, 160});
  const Memory out = builder.output("out", f32, {2, 160});
  const Memory staged = builder.shared("staged", f32, 160);
  const Variable i = make_variable("i");
  const Expr own = cta_id() * 160;
  const Expr partner = cta_id() ^ 1;
  const Expr at = (Expr(i) * 32) + lane_id();
  return {
      "reads of a partner's memory",
      builder.with(repeat(i, 5, Store{{staged, at}, load({in, own + at})}),
                   Barrier{Barrier::Kind::kCluster},
                   Move{{out, own + (lane_id() * 4)}, {staged, lane_id() * 4, partner}, 4},
                   Store{{out, own + lane_id() + 128}, load({staged, lane_id() + 128, partner})},
                   Barrier{Barrier::Kind::kCluster}),
      {tabulated(f32, {2, 160}, std::identity{})},
      tabulated(f32, {2, 160}, [](int64_t position) { return (position + 160) % 320; })};
}

}  // namespace

std::vector<Exercise> cp_async_exercises() {
  return {exercise_cp_async(f16, 8, 128), exercise_cp_async(i8, 8, 32),
          exercise_cp_async(f32, 1, 0)};
}

std::vector<Exercise> im2col_exercises() {
  // No two axes agree in anything, so that any two that are swapped show.
  const Window depth{.extent = 3, .taps = 2, .after = 1, .tap = 1};
  const Window height{.extent = 7, .taps = 5, .step = 3, .before = 2, .after = 3};
  const Window width{.extent = 8, .taps = 3, .step = 2, .before = 1, .after = 2, .tap = 2};
  return {exercise_im2col({width}, 1), exercise_im2col({height, width}, 7),
          exercise_im2col({height, width}, 29, 2), exercise_im2col({depth, height, width}, 23)};
}

std::vector<Exercise> stmatrix_exercises() {
  return {exercise_stmatrix(8, false), exercise_stmatrix(8, true), exercise_stmatrix(16, false),
          exercise_stmatrix(16, true)};
}

std::vector<Exercise> exchange_exercises() {
  return {exercise_shuffle(f32, 16), exercise_shuffle(f16, 5), exercise_remote_reads()};
}

}  // namespace tilewright::kir
