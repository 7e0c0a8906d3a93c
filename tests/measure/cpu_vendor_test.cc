// Every call that the CPU's libraries offer must compute its workload.

#include <gmock/gmock.h>

#include <set>

#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "rules/rules.h"
#include "runtime/processor.h"
#include "search/measure/candidate.h"
#include "search/measure/check.h"
#include "search/measure/worker/machine/host.h"
#include "search/measure/worker/vendor/onednn_api.h"
#include "tests/runtime/hand_plan.h"

namespace tilewright::test {
namespace {

class CpuVendor : public testing::Test {
 protected:
  void SetUp() override {
    try {
      worker::dnnl::api();
      const SharedLibrary openblas{"libopenblas.so.0"};
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// Checks each call against the evaluator, and returns their vendors.
  std::set<std::string> vendors_of(const std::string& line) const {
    const Workload workload = parse(line);
    const Program& program = impl_of(workload).program;
    const kir::Plan plan = make_candidate(reference_schedule(workload, this_cpu())).plan;
    const std::vector<Placement> inputs = Placement::of(plan, BufferRole::kInput, {});
    const std::vector<Placement> outputs = Placement::of(plan, BufferRole::kOutput, {});
    const std::vector<Tensor> values =
        inputs_from(computation_of(workload)->check_cases({}, 1).front(), program, {});
    std::vector<DeviceTensor> tensors;
    std::vector<void*> pointers;
    for (size_t i = 0; i < inputs.size(); ++i) {
      tensors.emplace_back(host.device(), inputs[i]).upload(values[i]);
      pointers.push_back(tensors.back().data());
    }
    const DeviceTensor result(host.device(), outputs.at(0));
    pointers.push_back(result.data());

    const Tensor expected = evaluate(program, values, {}).at(0);
    // Whole numbers give exact results, but a library's functions are not ours.
    const double slack = line.find("gelu") != std::string::npos ? 2e-5 : 0;
    std::set<std::string> vendors;
    for (const worker::VendorCall& call : vendor_calls(host, workload, inputs, outputs, 1)) {
      result.poison(kPoisons[0]);
      call.launch(pointers);
      const Tensor actual = result.download(kPoisons[0]).tensor;
      int64_t wrong = 0;
      for (int64_t i = 0; i < expected.elements(); ++i) {
        const double wanted = expected.get(i).as_double();
        const double error = std::abs(actual.get(i).as_double() - wanted);
        wrong += error <= slack * (1 + std::abs(wanted)) ? 0 : 1;
      }
      EXPECT_EQ(wrong, 0) << line << ": " << call.vendor << ", " << call.kernel;
      vendors.insert(call.vendor);
    }
    return vendors;
  }

  worker::Host host{this_cpu()};
};

using testing::Each;
using testing::MatchesRegex;

TEST_F(CpuVendor, BothLibrariesMultiplyInEveryLayout) {
  for (const char* keys :
       {"layout=nn", "layout=nt ldb=30 ldc=41", "layout=tn batch=3", "layout=tt lda=24"}) {
    EXPECT_THAT(vendors_of(std::string("matmul m=19 n=37 k=23 dtype=f32 ") + keys),
                testing::ElementsAre(MatchesRegex(R"(OpenBLAS [0-9.]+.* \(\w+\))"),
                                     MatchesRegex("oneDNN [23][0-9.]+")));
  }
}

TEST_F(CpuVendor, OnlyOnednnFusesAnEpilogue) {
  for (const char* steps : {"bias,relu", "scale,residual,gelu,bias", "silu,sigmoid,gelu_tanh"}) {
    EXPECT_THAT(vendors_of(std::string("matmul m=19 n=37 k=23 dtype=f32 epilogue=") + steps),
                testing::ElementsAre(MatchesRegex(R"(OpenBLAS .* \+ epilogue)"),
                                     MatchesRegex("oneDNN [0-9.]+"),
                                     MatchesRegex(R"(oneDNN [0-9.]+ \+ epilogue)")));
  }
}

TEST_F(CpuVendor, OnednnConvolvesInBothLayouts) {
  for (const char* keys :
       {"dtype=f32 layout=nchw stride=2x1 pad=0x1x2x1 epilogue=bias,relu",
        "dtype=f32 dilation=2x3 groups=2 pad=2 epilogue=scale", "dtype=u8,i8 pad=1"}) {
    EXPECT_THAT(vendors_of(std::string("conv2d n=2 h=9 w=8 c=8 k=16 r=3 s=2 ") + keys),
                Each(testing::StartsWith("oneDNN")));
  }
}

TEST_F(CpuVendor, EachLibrarySaysWhyItHasNoCall) {
  EXPECT_THAT(
      [&] { vendors_of("matmul m=8 n=8 k=8 dtype=e4m3"); },
      throws_with<worker::NoVendor>("oneDNN has no type e4m3; OpenBLAS multiplies only f32"));
}

}  // namespace
}  // namespace tilewright::test
