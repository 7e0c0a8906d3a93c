#include "runtime/arguments.h"

#include <array>
#include <bit>

#include "runtime/device_tensor.h"
#include "runtime/shared_library.h"
#include "tests/runtime/hand_plan.h"

namespace tilewright::test {
namespace {

using testing::ElementsAre;

void* at_address(std::uintptr_t address) { return std::bit_cast<void*>(address); }

/// A launch of `doubling_plan` that is in order until a test changes it.
class Binding : public testing::Test {
 protected:
  void check() const { check_arguments(plan, {tensors, sizes, workspace}); }
  void expect_refusal(const std::string& message) const {
    EXPECT_THAT([this] { check(); }, throws_with<InputError>(message));
  }

  kir::Plan plan = doubling_plan();
  std::vector<void*> tensors{at_address(0x1000), at_address(0x2004)};
  std::vector<int64_t> sizes{10};
  void* workspace = at_address(0x3000);
};

TEST_F(Binding, TakesBothEndsOfARange) {
  for (const int64_t rows : {0, 100}) {
    sizes = {rows};
    EXPECT_NO_THROW(check());
  }
}

TEST_F(Binding, RefusesAWrongCountOfTensors) {
  tensors.pop_back();
  expect_refusal("expected 2 tensors (X, Y), but got 1");
  tensors.resize(3);
  expect_refusal("expected 2 tensors (X, Y), but got 3");
}

TEST_F(Binding, RefusesAMissingOrUnsuitableSize) {
  sizes = {};
  expect_refusal("expected 1 sizes (M), but got 0");
  sizes = {101};
  expect_refusal("size M is 101, outside its range 0..100");
  sizes = {-1};
  expect_refusal("size M is -1");
}

TEST_F(Binding, RefusesAPointerMovedByOneElement) {
  tensors[0] = at_address(0x1004);
  expect_refusal("needs 'X' at a multiple of 16 bytes, but it is at 0x1004");
}

TEST_F(Binding, AlwaysNeedsTheElementsOwnAlignment) {
  tensors[1] = at_address(0x2002);
  expect_refusal("needs 'Y' at a multiple of 4 bytes");
}

TEST_F(Binding, AllowsNullOnlyForWhatIsEmpty) {
  tensors[1] = nullptr;
  expect_refusal("the pointer to 'Y' is null");
  sizes = {0};
  workspace = nullptr;
  EXPECT_NO_THROW(check());
}

TEST_F(Binding, RefusesAMissingOrMisalignedWorkspace) {
  workspace = nullptr;
  expect_refusal("needs a workspace of 2560 bytes");
  workspace = at_address(0x3010);
  expect_refusal("the workspace must be at a multiple of 256 bytes");
}

TEST_F(Binding, GivesEachTemporaryRoomForItsLargestShape) {
  // At the top of M's range, this one has only 4 rows.
  const kir::Expr rows = kir::Expr(plan.sizes[0].variable) % 48;
  plan.globals.push_back(f32_matrix("U", BufferRole::kTemporary, rows, 64, 64));
  EXPECT_THAT(workspace_offsets(plan), ElementsAre(0, 2560, 2560 + (47 * 256)));
}

TEST(Placements, FindElementsAcrossAPitch) {
  const Placement y = Placement::of(doubling_plan(), BufferRole::kOutput, std::array{3L}).at(0);
  EXPECT_EQ(y.elements(), 18);
  EXPECT_EQ(y.bytes(), 4 * (8 + 8 + 6));
  EXPECT_EQ(y.byte_offset(7), 4 * (8 + 1));
  EXPECT_EQ(element_name(y.name, y.shape, 13), "Y[2, 1]");
}

TEST(Placements, MergeOnlyTheAxesThatAdjoin) {
  const Placement place{"X", DType::kF16, {2, 1, 3, 4}, {30, 999, 10, 1}};
  const Placement merged = place.merged();
  EXPECT_THAT(merged.shape, ElementsAre(6, 4));
  for (int64_t position = 0; position < place.elements(); ++position) {
    EXPECT_EQ(merged.byte_offset(position), place.byte_offset(position));
  }
  EXPECT_THAT((Placement{"scalar", DType::kF32}.merged().shape), ElementsAre(1));
}

TEST(Targets, AnArchitectureNeedsNoCard) {
  const Target target = resolve_target("sm_86");
  EXPECT_EQ(target.arch, 86);
  EXPECT_EQ(target.device, std::nullopt);
}

TEST(Targets, NameWhatIsUnknownOrAbsent) {
  for (const std::string name : {"sm_91", "cuda:", "cuda:-1", "cuda:1x", ""}) {
    EXPECT_THAT([&] { resolve_target(name); },
                throws_with<InputError>("unknown target '" + name + "'"));
  }
  EXPECT_THAT([] { resolve_target("cuda:999"); },
              throws_with<InputError>("no target 'cuda:999': this machine has"));
}

TEST(SharedLibraries, NameAMissingFileOrFunction) {
  EXPECT_THAT([] { SharedLibrary({"libabsent.so.1"}); }, throws_with<Error>("libabsent.so.1"));
  const SharedLibrary library{"libabsent.so.1", "libm.so.6"};
  EXPECT_EQ(library.find<double(double)>("cbrt")(8), 2);
  EXPECT_THAT([&] { library.find<void()>("absent"); },
              throws_with<Error>("libm.so.6 is too old: it has no absent"));
}

}  // namespace
}  // namespace tilewright::test
