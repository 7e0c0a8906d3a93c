// A seeded generator of small convolutions as programs: of one to three dimensions, planar or with
// channels last, and forward, transposed, or either gradient. Some are pooled.
#pragma once

#include "support/text.h"
#include "tests/support/random_program.h"

namespace tilewright::testing {

class ConvGenerator {
 public:
  explicit ConvGenerator(Random& random)
      : random_(random),
        type_(random.pick(std::array{"f16", "f16", "bf16", "bf16", "f32", "i8"})),
        is_planar_(random.chance(0.35)) {}

  RandomProgram generate() {
    choose_sizes();
    switch (random_.below(5)) {
      case 0:
        filter_gradient();
        break;
      case 1:
      case 2:
        forward();
        break;
      default:
        transposed();
    }
    return program_;
  }

 private:
  using Words = std::vector<std::string>;

  /// The forward convolution's result `y` takes the pixel `stride * y + dilation * r - before`.
  struct Slide {
    std::string y;
    std::string r;
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t before = 0;
    int64_t pixels = 1;
    int64_t results = 1;
  };

  template <typename... Arguments>
  void say(fmt::format_string<Arguments...> line, Arguments&&... arguments) {
    program_.text += fmt::format(line, std::forward<Arguments>(arguments)...) + "\n";
  }

  template <typename Word>
  Words each_axis(const Word& word) const {
    Words words;
    for (const Slide& slide : slides_) words.push_back(fmt::format("{}", word(slide)));
    return words;
  }

  void choose_sizes() {
    const int64_t rank = random_.pick(std::array{1, 2, 2, 2, 3});
    int64_t work = 1;
    for (int64_t axis = 0; axis < rank; ++axis) {
      Slide slide{.y = std::string(1, "zyx"[axis]), .r = std::string(1, "qrs"[axis])};
      slide.taps = random_.between(1, 6 - rank);
      slide.stride = random_.pick(std::array{1, 1, 2, 2, 2, 3, 4});
      slide.dilation = random_.chance(0.2) ? random_.between(2, 3) : 1;
      const int64_t span = (slide.dilation * (slide.taps - 1)) + 1;
      slide.before = random_.below(span);
      slide.results = random_.between(1, std::array{70, 8, 3}.at(rank - 1));
      const int64_t reached = (slide.stride * (slide.results - 1)) + span - slide.before;
      slide.pixels =
          std::max<int64_t>(reached + random_.between(-slide.before, slide.stride - 1), 1);
      work *= slide.taps * slide.results;
      slides_.push_back(slide);
    }
    const bool is_depthwise = random_.chance(0.15);
    const int64_t groups =
        is_depthwise ? random_.pick(std::array{3, 8, 20}) : random_.pick(std::array{1, 1, 1, 1, 2});
    // The terms that the simulator has time for.
    int64_t room = 600'000 / (groups * work);
    const auto channels = [&] {
      const int64_t count = random_.pick(std::array{1, 3, 8, 16, 24, 32, 33, 64});
      const int64_t taken = is_depthwise ? 1 : (count <= room / 8 ? count : 8);
      room /= taken;
      return taken;
    };
    const int64_t inputs = channels();
    say("size G = {} size C = {} size K = {}", groups, inputs, channels());
    const int64_t batch = random_.between(1, 3);
    if (random_.chance(0.15)) {
      say("size N in 1..5");
      program_.sizes.push_back(batch);
    } else {
      say("size N = {}", batch);
    }
  }

  /// In the program's layout. A filter's outputs take the place of the batch.
  std::string axes(const std::string& batch, const std::string& channel, const Words& pixel) const {
    const std::string middle = join(pixel, ", ");
    return fmt::format("{}, {}, {}", batch, is_planar_ ? channel : middle,
                       is_planar_ ? middle : channel);
  }

  void declare_images() {
    say("input X: {}[{}]", type_,
        axes("N", "G * C", each_axis([](const Slide& s) { return s.pixels; })));
  }
  void declare_results() {
    say("input Z: {}[{}]", type_,
        axes("N", "G * K", each_axis([](const Slide& s) { return s.results; })));
  }
  void declare_filters() {
    say("input W: {}[{}]", type_,
        axes("G * K", "C", each_axis([](const Slide& s) { return s.taps; })));
  }

  Words taps() const {
    return each_axis([](const Slide& s) { return s.r; });
  }
  Words positions() const {
    return each_axis([](const Slide& s) { return s.y; });
  }
  Words over_taps() const {
    return each_axis([](const Slide& s) { return fmt::format("{}: {}", s.r, s.taps); });
  }
  Words over_results() const {
    return each_axis([](const Slide& s) { return fmt::format("{}: {}", s.y, s.results); });
  }

  /// Of the group of the output channel `k`.
  std::string pixel_under_tap() const {
    const Words pixel = each_axis([](const Slide& s) {
      return fmt::format("{} * {} + {} * {} - {}", s.stride, s.y, s.dilation, s.r, s.before);
    });
    return fmt::format("pad(X[{}], 0)", axes("n", "k / K * C + c", pixel));
  }

  const char* sum_type() const { return type_ == "i8" ? "i32" : "f32"; }

  void forward() {
    declare_images();
    declare_filters();
    const std::string sum = fmt::format("sum({}, c: C) {} * W[{}]", join(over_taps(), ", "),
                                        pixel_under_tap(), axes("k", "c", taps()));
    random_.chance(0.35) ? pool(sum) : finish(over_results(), "G * K", sum);
  }

  /// By windows that cover the results, which may first grow to a multiple of them.
  void pool(const std::string& sum) {
    Words results;
    Words windows;
    Words places;
    Words element;
    for (const Slide& slide : slides_) {
      const int64_t length = random_.pick(std::array{2, 2, 3});
      const int64_t count = ceil_div(slide.results, length);
      results.push_back(fmt::format("{}: {}", slide.y, count * length));
      windows.push_back(fmt::format("{}: {}", slide.y, count));
      places.push_back(fmt::format("{}: {}", slide.r, length));
      element.push_back(fmt::format("{} * {} + {}", length, slide.y, slide.r));
    }
    const std::string type = type_ == "i8" ? "i32" : type_;
    const std::string domain = axes("n: N", "k: G * K", results);
    say("input Bias: {}[G * K]", sum_type());
    say("let S: {}[{}] = {}", sum_type(), domain, sum);
    say("let A: {}[{}] = max(S[{}] + Bias[k], 0)", type, domain, axes("n", "k", positions()));
    say("output Y: {}[{}] = {}({}) A[{}]", type, axes("n: N", "k: G * K", windows),
        random_.pick(std::array{"amax", "amax", "sum"}), join(places, ", "),
        axes("n", "k", element));
  }

  void filter_gradient() {
    declare_images();
    declare_results();
    say("output Y: {}[{}] = sum(n: N, {}) Z[{}] * {}", sum_type(),
        axes("k: G * K", "c: C", over_taps()), join(over_results(), ", "),
        axes("n", "k", positions()), pixel_under_tap());
  }

  /// Which is also the input's gradient.
  void transposed() {
    declare_results();
    declare_filters();
    const auto shifted = [](const Slide& s) {
      return fmt::format("({} + {} - {} * {})", s.y, s.before, s.dilation, s.r);
    };
    const Words hits = each_axis(
        [&](const Slide& s) { return fmt::format("{} % {} == 0", shifted(s), s.stride); });
    const Words result =
        each_axis([&](const Slide& s) { return fmt::format("{} / {}", shifted(s), s.stride); });
    finish(each_axis([](const Slide& s) { return fmt::format("{}: {}", s.y, s.pixels); }), "G * C",
           fmt::format("sum({}, o: K) select({}, pad(Z[{}], 0) * W[{}], 0)",
                       join(over_taps(), ", "), join(hits, " and "),
                       axes("n", "k / C * K + o", result), axes("k / C * K + o", "k % C", taps())));
  }

  /// Defines the sums, whose channel is `k`, and what follows them.
  void finish(const Words& pixels, const std::string& channels, const std::string& sum) {
    const std::string domain = axes("n: N", "k: " + channels, pixels);
    say("let S: {}[{}] = {}", sum_type(), domain, sum);
    const std::string element = fmt::format("S[{}]", axes("n", "k", positions()));
    const std::string type = type_ == "i8" ? "i32" : type_;
    switch (random_.below(5)) {
      case 0:
        say("input Bias: {}[{}]", sum_type(), channels);
        return say("output Y: {}[{}] = max({} + Bias[k], 0)", type, domain, element);
      case 1:
        return say("output Y: {}[n: N, {}] = amax(k: {}) {}", type, join(pixels, ", "), channels,
                   element);
      default:
        return say("output Y: {}[{}] = {}", type, domain, element);
    }
  }

  Random& random_;
  std::string type_;
  bool is_planar_;
  std::vector<Slide> slides_;
  RandomProgram program_;
};

inline RandomProgram random_conv_program(Random& random) {
  return ConvGenerator(random).generate();
}

}  // namespace tilewright::testing
