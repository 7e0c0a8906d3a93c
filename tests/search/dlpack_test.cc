// What a launch refuses of tensors that describe themselves. No device is needed for that.

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "runtime/dlpack.h"
#include "search/measure/candidate.h"
#include "tilewright/scheduling.h"

namespace tilewright {
namespace {

class DlPack : public ::testing::Test {
 protected:
  static Kernel by_columns() {
    Schedule schedule(parse("size M in 1..64\ninput X: f16[M, 8] strides [16, 1]\n"
                            "output Y: f32[j: 8, i: M] = X[i, j]"),
                      "sm_90");
    schedule.bind(schedule.get_loops(schedule.get_block(0))[0], Unit::kThread);
    return build(schedule);
  }

  /// Why the tensors are refused, once `spoil` has changed the input.
  template <typename Spoil>
  std::string refusal(Spoil spoil, const LaunchOptions& options = {}) {
    DLTensor spoiled = x;
    spoil(spoiled);
    try {
      // The output is null, so what passes every check of DLPack is still not launched.
      kernel({spoiled, &y}, options);
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  }

  Kernel kernel = by_columns();
  alignas(256) std::array<char, 256> memory{};
  std::array<int64_t, 2> x_shape{5, 8};
  std::array<int64_t, 2> x_strides{16, 1};
  std::array<int64_t, 2> y_shape{8, 5};
  DLTensor x{memory.data(), {kDLCUDA, 0}, 2, {kDLFloat, 16, 1}, x_shape.data(), x_strides.data()};
  DLManagedTensor y{{nullptr, {kDLCUDA, 0}, 2, {kDLFloat, 32, 1}, y_shape.data()}};
};

TEST_F(DlPack, ATypeThatWeLackHasItsUsualName) {
  const std::vector<std::pair<DLDataType, std::string>> cases{
      {{kDLFloat, 64, 1}, "float64"},
      {{kDLInt, 16, 1}, "int16"},
      {{kDLUInt, 32, 1}, "uint32"},
      {{kDLComplex, 128, 1}, "complex128"},
      {{kDLFloat, 16, 2}, "float16_x2"},
      {{11, 8, 1}, "float8_e4m3fnuz"},
      {{17, 4, 2}, "float4_e2m1fn_x2"},
      {{99, 8, 1}, "of DLPack's type 99, with 8 bits and 1 lanes"}};
  for (const auto& each : cases) {
    EXPECT_EQ(refusal([&](DLTensor& t) { t.dtype = each.first; }),
              "'X' must be f16, but is " + each.second);
  }
}

TEST_F(DlPack, AnOutputIsNeitherReadOnlyNorACopy) {
  struct Versioned {
    std::uint64_t flags;
    DLTensor dl_tensor;
  };
  const auto expect_refusal = [&](std::uint64_t flags, const char* message) {
    const auto launch = [&] { kernel({Versioned{3, x}, Versioned{flags, y.dl_tensor}}); };
    EXPECT_THAT(launch, ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(message)));
  };
  expect_refusal(0, "the pointer to 'Y' is null");
  expect_refusal(1, "'Y' is read-only");
  expect_refusal(2, "'Y' is exported as a copy");
}

TEST_F(DlPack, ALaunchChecksTypeShapeStridesAndDevice) {
  const std::string passed = "the pointer to 'Y' is null";
  EXPECT_EQ(refusal([](DLTensor&) {}), passed);
  EXPECT_EQ(refusal([](DLTensor& t) { t.device = {kDLCUDAManaged, 0}; }), passed);

  EXPECT_EQ(refusal([](DLTensor& t) { t.dtype.code = kDLBfloat; }), "'X' must be f16, but is bf16");
  EXPECT_EQ(refusal([](DLTensor& t) { t.ndim = 1; }), "'X' must have 2 axes, but has 1");
  EXPECT_EQ(refusal([](DLTensor& t) { t.strides = nullptr; }),
            "'X' must have the strides [16, 1], but that of its axis 0 is 8");
  EXPECT_EQ(refusal([](DLTensor& t) { t.device = {kDLCPU, 0}; }),
            "'X' is on the CPU, but the kernel runs on cuda:0");
  EXPECT_EQ(refusal([](DLTensor& t) { t.device.device_id = 1; }),
            "'X' is on cuda:1, but the kernel runs on cuda:0");
  EXPECT_THAT(refusal([](DLTensor& t) { t.byte_offset = 1; }),
              ::testing::HasSubstr("needs 'X' at a multiple of 2 bytes"));
  EXPECT_EQ(refusal([](DLTensor&) {}, {.sizes = {6}}),
            "'X' must have the shape [6, 8], but has [5, 8]");

  x_shape[0] = 4;
  EXPECT_EQ(refusal([](DLTensor&) {}), "'Y' must have the shape [8, 4], but has [8, 5]");
  x_shape[0] = 65;
  EXPECT_EQ(refusal([](DLTensor&) {}), "size M is 65, outside its range 1..64");
  x_shape[0] = y_shape[1] = 1;
  EXPECT_EQ(refusal([](DLTensor& t) { t.strides = nullptr; }), passed);
  EXPECT_THROW(Argument{static_cast<DLTensor*>(nullptr)}, InputError);
}

TEST(DlPackSizes, AreSolvedForInAnyOrder) {
  const kir::Plan plan =
      make_reference(parse("size A in 1..9\nsize B in 1..9\ninput X: f32[2 * A + B + 1]\n"
                           "input W: f32[B]\noutput Y: f32[i: B] = X[i] + W[i]"),
                     *architecture("sm_90"))
          .plan;
  const int64_t x_length = 12;
  const int64_t w_length = 3;
  const detail::Described x{.rank = 1, .shape = &x_length};
  const detail::Described w{.rank = 1, .shape = &w_length};
  std::array<int64_t, 2> sizes{};
  read_sizes(plan, std::array{&x, &w}, sizes);
  EXPECT_THAT(sizes, ::testing::ElementsAre(4, 3));
  EXPECT_THAT([&] { read_sizes(plan, std::array{&x}, sizes); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("gives the size A")));
}

}  // namespace
}  // namespace tilewright
