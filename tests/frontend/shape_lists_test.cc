// CSV tables, cuBLASLt logs and TunableOp files.

#include <sstream>

#include "frontend/spelling.h"
#include "frontend/text_file.h"
#include "frontend/text_lines.h"
#include "frontend/workload_file.h"
#include "tests/frontend/workloads.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TaskList list_in(const std::string& text) {
  std::istringstream bytes(text);
  TaskList list;
  read_workload_file("f", bytes, list);
  return list;
}

std::vector<std::string> counted(const TaskList& list) {
  std::vector<std::string> lines;
  for (const Task& task : list.tasks()) {
    lines.push_back(fmt::format("{} x {}", task.count, task.text));
  }
  return lines;
}

std::vector<std::string> texts_of(const std::vector<Remark>& remarks) {
  std::vector<std::string> texts(remarks.size());
  std::ranges::transform(remarks, texts.begin(), [](const Remark& one) { return to_string(one); });
  return texts;
}

/// The one workload of a file, or why its one call was left out.
std::string outcome_of(const std::string& text) {
  const TaskList list = list_in(text);
  EXPECT_EQ(list.tasks().size() + list.left_out().size(), 1) << text;
  return list.tasks().empty() ? list.left_out().at(0).text : list.tasks()[0].text;
}

using Expectations = std::vector<std::pair<std::string, std::string>>;

// ---- Files that real programs wrote ----

TEST(CapturedFiles, ALogAndATunableOpFileOfTheSameCallsAgree) {
  std::vector<std::string> expected{"3 x matmul m=96 n=640 k=320 dtype=bf16 layout=nt",
                                    "1 x matmul m=48 n=91 k=256 dtype=f16 layout=nt epilogue=bias",
                                    "1 x matmul m=48 n=128 k=256 dtype=f16 layout=nt epilogue=bias",
                                    "1 x matmul m=72 n=56 k=40 dtype=f16 layout=nn",
                                    "1 x matmul m=72 n=56 k=40 dtype=f16 layout=tn",
                                    "1 x matmul m=80 n=112 k=64 batch=6 dtype=f16 layout=nt",
                                    "1 x matmul m=33 n=17 k=65 dtype=f32 layout=nn",
                                    "1 x matmul m=64 n=32 k=128 dtype=f16 layout=nn lda=200"};
  const std::vector<std::string> paths{kSamples / "captured/cublaslt.log",
                                       kSamples / "captured/tunableop_untuned0.csv"};
  for (const std::string& path : paths) {
    const TaskList list = read_tasks({&path, 1});
    EXPECT_EQ(counted(list), expected);
    EXPECT_THAT(list.notes(), IsEmpty());
    EXPECT_THAT(list.left_out(), IsEmpty());
    expected[0][0] = '1';  // The second file has no counts.
  }
  const TaskList both = read_tasks(paths);
  EXPECT_EQ(both.tasks().size(), 8);
  EXPECT_EQ(both.tasks()[0].count, 4);
}

// ---- Tables ----

TEST(Tables, AreReadAsPeopleSaveThem) {
  for (const char* text : {
           "m,n,k,dtype,epilogue,count\n8,16,4096,bf16,\"bias,relu\",3\n",
           "\xEF\xBB\xBFM;N;K;DType;Epilogue;Count\r\n8;16;4096;BF16;Bias,ReLU;3\r\n;;;;;\r\n",
           "k\tn\tm\tdata type\tepilogue\tcalls\n4096\t16\t8\ttorch.bfloat16\tbias + relu\t3",
           "\"m\", \"n\", k ,dtype,epilogue,count,\n\n \"8\" ,16,4096, bfloat16 ,bias relu,3,\n",
           "Layers, by size\n\nsep=,\nm,n,k,dtype,epilogue,count\n8,16,4096,bf16,bias+relu,3",
           "x,op,m,n,k,dtype,epilogue,count\n\"\"\"\nc\",MatMul,8,16,4096,bf16,bias+relu,3",
           "m,n,k,dtype,epilogue,count\n8.0,1.6E+01,\"4,096\",bf16,bias+relu,3.0\n",
           "m;n;k;dtype;epilogue;count\n8;16;4\240096;bf16;bias+relu;3\n",
           "m,n,k,dtype,epilogue,count\n8,16,4096,bf16,bias+relu,2\n8,16,4096,bf16,bias+relu,",
           "x,m,n,k,dtype,epilogue,count\na,8,16,4096,bf16,bias+relu,3\nTotal,8,16,4096,,,3",
           "m,n,k,count\n1,1,1,0\nk;n;m;dtype;epilogue;count\n4096;16;8;bf16;bias+relu;3",
           "m,n,k,dtype,epilogue,count,batch,lda,allow\n8,16,4096,bf16,bias+relu,3,NaN,NA,N/A\n",
           "# m,n,k,dtype,epilogue,count,batch\n8,16,4096,bf16,bias+relu,3,-\n",
           "|m|n|k|dtype|epilogue|count|\n|-|-|-|:-|--|-:|\n| 8 |16|4096|bf16|bias, relu|3|\n",
       }) {
    EXPECT_THAT(counted(list_in(text)),
                ElementsAre("3 x matmul m=8 n=16 k=4096 dtype=bf16 layout=nn epilogue=bias,relu"))
        << text;
  }
}

TEST(Tables, MixPresets) {
  EXPECT_THAT(counted(list_in(read_bytes(kSamples / "layers.csv"))),
              ElementsAre("32 x matmul m=2048 n=4096 k=14336 dtype=bf16 layout=nt",
                          "1 x matmul m=1..4096 n=91 k=1024 dtype=f16 layout=nt epilogue=bias,relu",
                          "6 x conv2d n=32 h=14 w=14 c=256 k=256 r=3 s=3 pad=1 dtype=f16 "
                          "layout=nhwc epilogue=bias,relu"));
}

TEST(Tables, TakeOtherSpellingsOfAKey) {
  for (const char* title : {"outdtype", "OutDType", "out-type", "Output dtype"}) {
    EXPECT_EQ(outcome_of(fmt::format("m,n,k,{},ld_a\n1,2,3,f32,8", title)),
              parse("matmul m=1 n=2 k=3 out_dtype=f32 lda=8").text());
  }
  EXPECT_EQ(
      outcome_of("op,n,h,w,c,k,r,s,stride_h,stride_w,wPad,hPad,Dilation width,dilation height\n"
                 "conv2d,1,9,9,4,4,3,3,2,1,0,1,2.0,1"),
      parse("conv2d n=1 h=9 w=9 c=4 k=4 r=3 s=3 stride=2x1 pad=1x0 dilation=1x2").text());
}

TEST(Tables, TakeTuplesForShapesAndNeverThousands) {
  for (const char* shape : {"200x500", "200 x 500", "200,500", "(200, 500)", "[200, 500,]"}) {
    EXPECT_EQ(outcome_of(fmt::format("op,shape\nargwhere,\"{}\"", shape)),
              parse("argwhere shape=200x500").text());
  }
  EXPECT_THAT([] { list_in("op,shape\nargwhere,200 500"); }, rejected_with("not '200 500'"));
}

TEST(Tables, AccountForAllThatTheyPassOver) {
  const TaskList list = list_in("Title\nm,n,k,layer\n1,2,3,a\n,,,MLP\n#4,5,6,b\n1,2,3\ntotal,4,6,");
  EXPECT_THAT(counted(list), ElementsAre("2 x matmul m=1 n=2 k=3 dtype=f16 layout=nn"));
  EXPECT_THAT(
      texts_of(list.notes()),
      ElementsAre("f: line 1: skipped, as it stands above the data",
                  HasSubstr("line 3 and 1 more: the column 'layer' is ignored"),
                  HasSubstr("line 4: a row with no key"),
                  HasSubstr("line 5: a row that starts with #"),
                  HasSubstr("line 6: the row is shorter"), HasSubstr("line 7: a row of totals")));
}

TEST(Tables, TakeRowsThatLeaveNoDoubt) {
  for (const char* text :
       {"m,n,k\n4,128,256", "id,m,n,k,pad,ms\n007,4,128,256,0,0.25",
        "B,m,n,k,bias,beta,group\n1,4,128,256,False,0.0,MLP",
        "m,n,k,dtype,acc_type\n4,128,256,f16,fp32", "m,n,k,type,dtype\n4,128,256,half,f16",
        "m,n,k,layout,transa\n4,128,256,nn,N\n4,128,256,,"}) {
    EXPECT_EQ(outcome_of(text), parse("matmul m=4 n=128 k=256").text());
  }
}

TEST(Tables, NameTheLineOfWhatIsAmbiguousOrWrong) {
  for (const auto& test : Expectations{
           {"m;n;k\n1;2;3\n4.000;2;3", "f: line 3: m is '4.000', where '.' could mark thousands"},
           {"m;n;k\n4,096;2;3", "line 2: m is '4,096'"},
           {"m,n,k\n1.5,2,3", "line 2: m must be a decimal number"},
           {"m,n,k\n64 32,2,3", "not '64 32'"},
           {"m,n,k,epilogue\n1,2,3,bias,relu", "line 2: the row has 5 cells, and the header 4"},
           {"m,n,k,remark\n1,024,2,3,", "a cell that holds ',' needs quotes"},
           {"m,n,k,batch\n2048,4,096,1024", "line 2: '4,096' could be one number or two"},
           {"m,n,k,batch,count\n1..4,096,8,8", "'1..4,096' could be one number or two"},
           {"m,n,k,A dtype,B dtype,dtype\n4,8,16,u8,i8,", "line 2: the column 'a_dtype' holds"},
           {"m,n,k,form,layout\n4,8,16,nt,-", "line 2: the column 'form' holds 'nt'"},
           {"m,n,k,layout,transa\n4,8,16,,T", "line 2: the column 'transa' leaves open"},
           {"m,n,k\n1,,3", "line 2: matmul needs the key n"},
           {"m,n,k,M\n1,2,3,4", "line 1: two columns give m"},
           {"m,n,k,transA\n1,2,3,T", "line 1: the column 'transa' leaves open"},
           {"m,n,k,type\n1,2,3,bf16", "the column 'type' holds 'bf16'; name it dtype"},
           {"m,n,k,dtype\n1,2,3,fp8", "dtype cannot be 'fp8'"},
           {"m,n,k,count\n1,2,3,many", "count must be a whole number"},
           {"m,n,k,x\n1,2,3,\"a\n4,5,6,b", "the row that starts on line 2 is not closed"},
           {"op,m,n,k\ngemv,1,2,3", "line 2: unknown preset 'gemv'"},
           {"n,h,w,c,k,r,s\n1,2,2,1,1,1,1", "needs its name in a column op"},
           {"1,2,3\n4,5,6", "line 1: this starts no program"},
           {"PK\3\4", "save a spreadsheet as CSV"},
           {"B,M,N,K\n1,1,2,3\n8,1,2,3", "line 3: the column 'b' holds '8'; name it batch"},
           {"m,n,k,bacth\n1,2,3,8", "name it batch"},
           {"m,n,k,num groups\n1,2,3,8.0", "name it batch"},
           {"m,n,k,has_bias\n1,2,3,True", "name it epilogue"},
           {"m,n,k,beta\n1,2,3,1", "name it epilogue"},
           {"m,n,k,dtype,TF32\n1,2,3,f32,yes", "name it allow"},
           {"m,n,k,dtype,d_type\n1,2,3,f16,fp32", "name it out_dtype"},
           {"m,n,k,dtype,out_dtype,b_type\n1,2,3,u8,i32,i8", "name it dtype"},
           {"op,n,h,w,c,k,r,s,u\nconv2d,1,8,8,4,4,3,3,2", "name it stride"},
           {"op,n,h,w,c,k,r,s,g\nconv2d,1,8,8,4,4,3,3,2", "name it groups"},
           {"op,n,h,w,c,k,r,s,stride_h\nconv2d,1,8,8,4,4,3,3,2", "both stride_h and stride_w"},
           {"op,n,h,w,c,k,r,s,pad,pad_h,pad_w\nconv2d,1,8,8,4,4,3,3,1,2,2", "either pad, or"},
       }) {
    EXPECT_THAT([&] { list_in(test.first); }, rejected_with(test.second));
  }
}

// ---- cuBLASLt logs ----

/// A column-major call with m = 2, n = 3 and k = 4, after each `old` has been replaced.
std::string logged(const Expectations& changes = {}) {
  std::string line =
      "[2025-01-01 00:00:00][cublasLt][1][Trace][cublasLtMatmul] "
      "A=0X10 Adesc=[type=R_16F rows=2 cols=4 ld=2] B=0X20 Bdesc=[type=R_16F rows=4 cols=3 ld=4] "
      "C=0X30 Cdesc=[type=R_16F rows=2 cols=3 ld=2] D=0X30 Ddesc=[type=R_16F rows=2 cols=3 ld=2] "
      "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F] algo=[algoId=1] beta=0 stream=0X0\n";
  for (const auto& [old, other] : changes) {
    EXPECT_THAT(line, HasSubstr(old));
    for (size_t at = 0; (at = line.find(old, at)) != std::string::npos; at += other.size()) {
      line.replace(at, old.size(), other);
    }
  }
  return line;
}

Expectations::value_type with(const std::string& fields) {
  return {"scaleType=R_32F", "scaleType=R_32F " + fields};
}

TEST(CublasLtLogs, GiveTheRowMajorCallOnTheSameMemory) {
  const Expectations::value_type fp8_a{"Adesc=[type=R_16F", "Adesc=[type=R_8F_E4M3"};
  const Expectations::value_type fp8_b{"Bdesc=[type=R_16F", "Bdesc=[type=R_8F_E5M2"};
  for (const auto& [changes, keys] : std::vector<std::pair<Expectations, std::string>>{
           {{}, "m=3 n=2 k=4"},
           {{{"ld=4", "ld=9"}, {"cols=3 ld=2", "cols=3 ld=8"}}, "m=3 n=2 k=4 lda=9 ldc=8"},
           {{{"beta=0", "beta=1"}, with("epilogue=EPILOGUE_GELU_BIAS biasPointer=0x1")},
            "m=3 n=2 k=4 epilogue=bias,residual,gelu_tanh"},
           {{with("epilogue=EPILOGUE_RELU")}, "m=3 n=2 k=4 epilogue=relu"},
           {{{"COMPUTE_32F", "COMPUTE_16F"}}, "m=3 n=2 k=4 allow=f16_sums"},
           {{{"COMPUTE_32F", "COMPUTE_32F_FAST_TF32"}}, "m=3 n=2 k=4"},
           {{{"COMPUTE_32F", "COMPUTE_32F_FAST_TF32"}, {"R_16F", "R_32F"}},
            "m=3 n=2 k=4 dtype=f32 allow=tf32"},
           {{fp8_a, fp8_b, with("aScalePointer=0x1 bScalePointer=0x2 fastAccumulationFlag=1")},
            "m=3 n=2 k=4 dtype=e5m2,e4m3 out_dtype=f16 epilogue=scale allow=fp8_sums"},
           {{{"ld=4]", "ld=4 order=ORDER_ROW]"}}, "m=3 n=2 k=4 layout=tn lda=4"},
           {{{"ld=4]", "ld=3 order=ORDER_ROW]"}, {"ld=2]", "ld=8 order=ORDER_ROW]"}},
            "m=2 n=3 k=4 lda=8 ldc=8"},
           {{{"cols=3 ld=4", "cols=1 ld=4 batchCount=5 stridedBatchOffset=64"},
             {"cols=3 ld=2", "cols=1 ld=2 batchCount=5 stridedBatchOffset=2"},
             {"cols=4 ld=2", "cols=4 ld=2 batchCount=5 stridedBatchOffset=8"}},
            "m=1 n=2 k=4 batch=5 lda=64"},
       }) {
    EXPECT_EQ(outcome_of(logged(changes)), parse("matmul " + keys).text());
    EXPECT_EQ(outcome_of(lower_case(logged(changes))), parse("matmul " + keys).text());
  }
}

TEST(CublasLtLogs, SayWhyACallCannotBeExpressed) {
  for (const auto& [changes, reason] : std::vector<std::pair<Expectations, std::string>>{
           {{{"R_16F", "C_32F"}}, "dtype cannot be 'c_32f'"},
           {{{"beta=0", "beta=?"}}, "beta is not known to be 0 or 1"},
           {{{"beta=0", "beta=1"}, {"Cdesc=[type=R_16F", "Cdesc=[type=R_32F"}}, "its C differs"},
           {{with("epilogue=EPILOGUE_GELU_AUX_BIAS")}, "it has epilogue=EPILOGUE_GELU_AUX_BIAS"},
           {{with("epilogue=EPILOGUE_BIAS biasDataType=R_32F")}, "its bias is f32"},
           {{with("bScaleMode=OUTER_VEC_32F")}, "it has bScaleMode=OUTER_VEC_32F"},
           {{with("amaxDPointer=0x1")}, "it has amaxDPointer"},
           {{with("novelty=1")}, "it has novelty=1"},
           {{with("transa=OP_T")}, "do not fit together"},
           {{{"ld=4]", "ld=4 order=ORDER_COL32]"}}, "it has order=ORDER_COL32"},
           {{{" ld=", " batchCount=2 ld="}}, "the batch stride of its A is 0"},
           {{{" beta=0 stream=0X0", ""}}, "cut short"},
           {{{"D=0X30", "Adesc=[type=R_16F]"}}, "mixed with other output"},
       }) {
    EXPECT_THAT(outcome_of(logged(changes)), HasSubstr(reason));
  }
}

TEST(CublasLtLogs, MayHoldOtherLevelsAndTheApplicationsOwnOutput) {
  const std::string api = logged({{"[Trace]", "[Api]"}});
  const std::string doubles = logged({{"R_16F", "R_64F"}});
  const TaskList list = list_in("loading\n" + api + logged() + doubles + "\x1B[32mstep 1\x1B[0m\n" +
                                "rank0 | " + logged() + doubles);
  EXPECT_THAT(counted(list), ElementsAre("2 x matmul m=3 n=2 k=4 dtype=f16 layout=nn"));
  EXPECT_THAT(texts_of(list.left_out()), ElementsAre(HasSubstr("f: line 4 and 1 more: cannot")));
  EXPECT_THAT(texts_of(list.notes()), ElementsAre(HasSubstr("line 1 and 1 more: skipped")));
  EXPECT_THAT([&] { list_in(api); }, rejected_with("set CUBLASLT_LOG_MASK=2"));
}

TEST(CublasLtLogs, AreNotTakenForWhatTheApplicationPrintsFirst) {
  for (const std::string first : {"input shape: [32, 32]\n", "size = 3\n", "m,n,k\n1,1,1\n",
                                  "matmul m=1 n=1 k=1\n", "1/9 [=>..]\b\b\b\a\n"}) {
    EXPECT_EQ(outcome_of(first + logged()), parse("matmul m=3 n=2 k=4").text());
  }
  for (const std::string quoting : {"matmul m=1 n=1 k=1  # ", "m,n,k,from\n1,1,1,"}) {
    EXPECT_EQ(outcome_of(quoting + logged()), parse("matmul m=1 n=1 k=1").text());
  }
}

TEST(Pitches, OfASingleRowMeanNothing) {
  const std::string dense = parse("matmul m=1 n=48 k=1 dtype=f32 layout=nt").text();
  EXPECT_EQ(outcome_of("GemmTunableOp_float_TN,tn_48_1_1_ld_1_1_1"), dense);
  EXPECT_EQ(outcome_of("GemmTunableOp_float_TN,tn_48_1_1_ld_1_64_512"), dense);
  EXPECT_EQ(outcome_of("m,n,k,dtype,layout,ldc\n1,48,1,f32,nt,1"), dense);
  EXPECT_EQ(outcome_of("GemmStridedBatchedTunableOp_Half_NN,nn_8_1_4_B_2_ld_8_1_1"),
            parse("matmul m=1 n=8 k=4 batch=2").text());
  EXPECT_EQ(
      outcome_of(logged({{"cols=3", "cols=1"}, {"ld=2] D=", "ld=1] D="}, {"beta=0", "beta=1"}})),
      parse("matmul m=1 n=2 k=4 epilogue=residual").text());
}

// ---- TunableOp ----

/// As PyTorch 2.16 writes it on CUDA.
std::string scaled_row(std::string_view out_type, std::string_view end) {
  return fmt::format(
      "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_{0}_TN,tn_2_3_4_ld_4_4_2_"
      "a_Float8_e4m3fn_b_Float8_e5m2_c_{0}_as_Float_bs_Float_{1}",
      out_type, end);
}

TEST(TunableOpFiles, AreReadInEveryVersion) {
  for (const auto& [text, keys] : Expectations{
           {"Validator,PT_VERSION,2.4.0\nGemmTunableOp_Half_TN,tn_2_3_4,Default,0.01\n",
            "m=3 n=2 k=4 layout=nt"},
           {"\"GemmTunableOp_tf32_NT\";\"nt_2_3_4_ld_8_3_2\"\n;\n",
            "m=3 n=2 k=4 dtype=f32 layout=tn ldb=8 allow=tf32"},
           {"fc1\tnn_2_3_4\tGemmTunableOp_Half_NN\nTotal\t1", "m=3 n=2 k=4"},
           {"GemmStridedBatchedTunableOp_BFloat16_NN,nn_2_3_4_B_5",
            "m=3 n=2 k=4 batch=5 dtype=bf16"},
           {"ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_BFloat16_TN,"
            "tn_2_3_4_ld_4_4_2_rw_0_bias_BFloat16",
            "m=3 n=2 k=4 dtype=e5m2,e4m3 layout=nt epilogue=scale,bias"},
           {"GemmAndBiasTunableOp_Half_NN,nn_2_3_4_ld_2_4_2_act_RELU",
            "m=3 n=2 k=4 epilogue=bias,relu"},
           {"GemmAndBiasTunableOp_Half_NN,nn_2_3_4_ld_2_4_2_bias_None",
            "m=3 n=2 k=4 epilogue=residual"},
           {"GemmAndBiasTunableOp_bfx9_NN,nn_2_3_4_ld_2_4_2_compute_bf16x9_r_act_GELU_bias_None",
            "m=3 n=2 k=4 dtype=f32 epilogue=residual,gelu_tanh"},
           {scaled_row("Half", "ast_0_bst_0_dscale_1_fast_1_bias_Half"),
            "m=3 n=2 k=4 dtype=e5m2,e4m3 out_dtype=f16 layout=nt epilogue=scale,bias "
            "allow=fp8_sums"},
           {scaled_row("BFloat16", "ast_0_bst_0_dscale_0_fast_0_bias_None"),
            "m=3 n=2 k=4 dtype=e5m2,e4m3 layout=nt epilogue=scale"},
       }) {
    EXPECT_EQ(outcome_of(text), parse("matmul " + keys).text());
  }
}

TEST(TunableOpFiles, SayWhyARowCannotBeExpressed) {
  for (const auto& [text, reason] : Expectations{
           {"GemmTunableOp_double_NN,nn_2_3_4", "dtype cannot be 'double'"},
           {"ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_Half_TN,tn_2_3_4", "e4m3fnuz"},
           {"ScaledGemmTunableOp_Float8_e5m2_Float8_e5m2_Half_TN,tn_2_3_4_ld_4_4_2_rw_1_bias_None",
            "a scale for each row"},
           {scaled_row("Half", "ast_1_bst_1_dscale_0_fast_0_bias_None"), "a scale for each row"},
           {scaled_row("Half", "ast_4_bst_5_dscale_0_fast_0_bias_None"), "scales by block"},
           {scaled_row("Half",
                       "ast_3_bst_3_dscale_0_fast_0_bias_None_swz_SWIZZLE_MN_K4_NO_SWIZZLE"),
            "scales by block"},
           {scaled_row("Float8_e5m2", "ast_0_bst_0_dscale_1_fast_0_bias_None"),
            "scales its output"},
           {scaled_row("Half", "ast_0_bst_0"), "no TunableOp row of a known form"},
           {"GemmAndBiasTunableOp_Half_NN,nn_2_3_4_ld_2_4_2_act_ELU", "the activation elu"},
           {"GemmTunableOp_Half_NN,tn_2_3_4", "no TunableOp row of a known form"},
           {"GemmTunableOp_Half_NN,nn_2_3_4_ld_2_4", "no TunableOp row of a known form"},
           {"GemmTunableOp_Half_NN,nn_2_3_4_new_1", "no TunableOp row of a known form"},
       }) {
    EXPECT_THAT(outcome_of(text), HasSubstr(reason));
  }
}

// ---- Long files ----

TEST(LongFiles, AreReadAcrossChunksInAnyEncoding) {
  // Comments of two lengths put a line end, and a character of four bytes, across a chunk's end.
  constexpr int kRows = 3000;
  for (const std::u16string comment : {u"#\U0001F600\r\n", u"# \U0001F600 \r\n"}) {
    std::u16string text = u"\uFEFFm,n,k\r\n";
    for (int row = 0; row < kRows; ++row) text += comment + u"1,2,3\r\n";
    const std::string bytes(reinterpret_cast<const char*>(text.data()), 2 * text.size());
    EXPECT_EQ(list_in(bytes).tasks().at(0).count, kRows);
    EXPECT_THAT([&] { list_in(bytes + std::string("x\0", 2)); },
                rejected_with(fmt::format("line {}: ", 2 * kRows + 2)));
    EXPECT_THAT([&] { list_in(bytes + std::string("\0\xDCx\0", 4)); }, rejected_with("is damaged"));
  }
}

TEST(LongFiles, KeepEveryCharacterInEachEncoding) {
  const auto encoded = [](auto text, bool is_big_endian) {
    std::string bytes(reinterpret_cast<const char*>(text.data()), text.size() * sizeof(text[0]));
    for (auto unit = bytes.begin(); is_big_endian && unit != bytes.end(); unit += sizeof(text[0])) {
      std::reverse(unit, unit + sizeof(text[0]));
    }
    return bytes;
  };
  // Lines of an odd length put the end of a piece at several places within a character.
  std::string utf8;
  std::u16string utf16;
  std::u32string utf32;
  for (int line = 0; line < 40'000; ++line) {
    utf8 += "# \u00E9\U0001F600\u4E2D.\n";
    utf16 += u"# \u00E9\U0001F600\u4E2D.\n";
    utf32 += U"# \u00E9\U0001F600\u4E2D.\n";
    if (line % 3 != 0) continue;
    utf8 += '\n';
    utf16 += u'\n';
    utf32 += U'\n';
  }
  for (const bool is_big_endian : {false, true}) {
    for (const std::string& bytes :
         {utf8, "\uFEFF" + utf8, encoded(utf16, is_big_endian),
          encoded(u"\uFEFF" + utf16, is_big_endian), encoded(utf32, is_big_endian),
          encoded(U"\uFEFF" + utf32, is_big_endian)}) {
      EXPECT_TRUE(decode_text(bytes) == utf8) << testing::PrintToString(bytes.substr(0, 8));
    }
  }
  const std::string ascii(100'000, '\n');
  EXPECT_TRUE(decode_text(ascii + "gr\xF6\xDF"
                                  "e \xE9") == ascii + "gr\u00F6\u00DFe \u00E9");
}

TEST(LongFiles, AreRefusedAtTheirLimits) {
  const std::string longest = "#" + std::string(TextLines::kMaxLineBytes - 1, ' ');
  EXPECT_EQ(list_in(longest + "\nmatmul m=1 n=2 k=3").tasks().size(), 1);
  EXPECT_THAT([&] { list_in("\n " + longest); }, rejected_with("line 2: a line has at most"));
  EXPECT_THAT([] { read_tasks({{"/dev/zero"}}); }, rejected_with("line 1: a line has at most"));
  EXPECT_THAT([] { list_in("m,n,k" + std::string(1024, ',')); }, rejected_with("1024 columns"));
  EXPECT_THAT([] { list_in("m,n,k,count\n1,1,1,9223372036854775807\n1,1,1,1"); },
              rejected_with("line 3: 9223372036854775807 + 1 overflows"));

  TaskList list;
  const auto leave_out_one_too_many = [&] {
    for (size_t i = 0; i <= TaskList::kMaxEntries; ++i) list.leave_out(1, std::to_string(i));
  };
  EXPECT_THAT(leave_out_one_too_many, rejected_with("more than 100000 distinct lines"));
}

}  // namespace
}  // namespace tilewright
