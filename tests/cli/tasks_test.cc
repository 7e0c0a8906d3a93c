// Users' files, through the commands.

#include "tests/cli/cli.h"

namespace tilewright {
namespace {

using CliFiles = Cli;

TEST_F(CliFiles, TasksCountsTheWorkloadsOfSeveralFiles) {
  folder.write("a.csv", "M;N;K;Count;Layer\r\n8;16;32;1200;fc\r\n1;2;3;1;head\r\n");
  folder.write("b.txt", "matmul m=8 n=16 k=32 dtype=HALF\n");
  const Finished finished = run("tasks a.csv b.txt");
  EXPECT_EQ(finished.exit, 0);
  EXPECT_EQ(finished.out,
            "COUNT  WORKLOAD\n"
            " 1201  matmul m=8 n=16 k=32 dtype=f16 layout=nn\n"
            "    1  matmul m=1 n=2 k=3 dtype=f16 layout=nn\n");
  EXPECT_THAT(finished.err, testing::HasSubstr("a.csv: line 2 and 1 more: the column 'layer'"));

  const nlohmann::json first = objects_of("tasks a.csv").at(0);
  EXPECT_EQ(first["count"], 1200);
  EXPECT_EQ(first["k"], 32);
  EXPECT_THAT(folder.names(), testing::ElementsAre("a.csv", "b.txt"));
}

TEST_F(CliFiles, WhatTasksPrintsIsAList) {
  folder.write("p.tw", "input X: f32[8]\noutput Y: f32[i: 8] = 2 * X[i]\n");
  folder.write("a.csv", "m,n,k,count\n1,2,3,1200\n");
  const std::string list = output_of("tasks p.tw a.csv p.tw");
  EXPECT_EQ(list,
            "COUNT  WORKLOAD\n"
            "    2  program {\n"
            "         input X: f32[8]\n"
            "         output Y: f32[i: 8] = 2 * X[i]\n"
            "       }\n"
            " 1200  matmul m=1 n=2 k=3 dtype=f16 layout=nn\n");
  folder.write("list.txt", list);
  EXPECT_EQ(output_of("tasks list.txt"), list);
}

TEST_F(CliFiles, ACallThatCannotBeExpressedFailsACommandButStopsNoOther) {
  folder.write("t.csv", "GemmTunableOp_double_NN,nn_2_3_4\nGemmTunableOp_float_NN,nn_5_6_7\n");
  for (const char* command : {"tasks t.csv --json", "show t.csv --as program --json"}) {
    const Finished finished = run(command);
    EXPECT_EQ(finished.exit, 1);
    EXPECT_THAT(finished.out, testing::HasSubstr("matmul m=6 n=5 k=7 dtype=f32"));
    EXPECT_THAT(finished.err, testing::HasSubstr("t.csv: line 1: cannot express"));
  }
}

TEST_F(CliFiles, WhatNeedsPythonSaysHowToGetIt) {
  folder.write("model.onnx", "");
  expect_bad_input("tasks model.onnx", "install tilewright[onnx]");
  expect_bad_input("tune matmul m=8 n=8 k=8 --ray local", "install tilewright[ray]");
}

TEST_F(CliFiles, ADepthwiseRowOfATableIsToldWhyItGetsNoTensorCores) {
  folder.write("t.csv", "op,n,h,w,c,k,r,s,groups\nconv2d,1,6,6,16,16,3,3,16\n");
  EXPECT_THAT(output_of("show t.csv --target sm_90 --as space"),
              testing::HasSubstr("wgmma: one factor has no iterator"));
}

}  // namespace
}  // namespace tilewright
