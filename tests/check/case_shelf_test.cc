#include "search/measure/worker/case_shelf.h"

#include <gtest/gtest.h>

namespace tilewright::worker {
namespace {

CaseShelf::Cases one_case_of(int64_t bytes) {
  CaseShelf::Cases cases;
  cases.push_back({{Tensor::zeros(u8, {bytes})}});
  return cases;
}

TEST(CaseShelf, KeepsUsedCasesWhileThereIsRoom) {
  CaseShelf shelf(/*most_bytes=*/1000);
  shelf.put_back({"small", {}}, one_case_of(100));
  shelf.put_back({"large", {}}, one_case_of(450));
  EXPECT_TRUE(shelf.take({"large", {}}).empty());
  EXPECT_TRUE(shelf.take({"small", {3}}).empty());
  EXPECT_EQ(shelf.take({"small", {}}).size(), 1);
  EXPECT_TRUE(shelf.take({"small", {}}).empty());
}

TEST(CaseShelf, LeavesAnErrorToWhoeverNeedsTheCases) {
  CaseShelf shelf;
  shelf.expect({{"no program", {}}});
  shelf.pause();
  EXPECT_TRUE(shelf.take({"no program", {}}).empty());
}

}  // namespace
}  // namespace tilewright::worker
