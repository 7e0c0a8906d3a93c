#include "frontend/workload_file.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "tests/frontend/workloads.h"

namespace tilewright {
namespace {

using WorkloadFile = FileTest;

constexpr std::string_view kSmallLine = "matmul m=1 n=2 k=3 dtype=f16 layout=nn";

/// Each task as `count x text`.
std::string tasks_in(const std::vector<std::string>& words) {
  return join(read_tasks(words).tasks(), "; ",
              [](const Task& task) { return fmt::format("{} x {}", task.count, task.text); });
}

Workload sample(const char* name, std::vector<std::string> overrides) {
  overrides.insert(overrides.begin(), kSamples / name);
  return read_tasks(overrides).tasks().at(0).workload();
}

TEST(Samples, EveryProgramAndMatmulListIsRead) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(kSamples)) {
    if (entry.path().extension() == ".tw") paths.push_back(entry.path());
  }
  EXPECT_GE(paths.size(), 10);
  for (const char* list : {"large.txt", "medium.txt", "decode.txt", "types.txt", "unaligned.txt"}) {
    paths.push_back(kSamples / list);
  }
  for (const std::string& path : paths) {
    const TaskList list = read_tasks({&path, 1});
    for (const Task& task : list.tasks()) {
      verify(impl_of(task.workload()).program);
      EXPECT_EQ(task.workload().text(), task.text);
    }
  }
}

TEST(Samples, MaxPoolAgreesWithPlainLoops) {
  const Workload workload = sample("max_pool.tw", {"B=1", "H=3", "C=1"});
  const std::vector<Tensor> inputs = small_inputs(impl_of(workload).program, {});
  std::vector<double> expected(9, -100);
  for (int y = 0; y < 6; ++y) {
    for (int x = 0; x < 6; ++x) {
      for (int at = 0; at < 9; ++at) {
        if (std::abs(y - at / 3 * 2) > 1 || std::abs(x - at % 3 * 2) > 1) continue;
        expected[at] = std::max(expected[at], inputs[0].get(y * 6 + x).as_double());
      }
    }
  }
  EXPECT_EQ(output_of(workload, inputs), expected);
}

TEST(Samples, TransposedConvolutionAgreesWithScattering) {
  const Workload workload = sample("conv_transposed.tw", {"B=1", "H=3", "C=1", "K=1"});
  const std::vector<Tensor> inputs = small_inputs(impl_of(workload).program, {});
  std::vector<double> expected(36);
  for (int pixel = 0; pixel < 9; ++pixel) {
    for (int tap = 0; tap < 16; ++tap) {
      const int y = pixel / 3 * 2 - 1 + tap / 4;
      const int x = pixel % 3 * 2 - 1 + tap % 4;
      if (y < 0 || y >= 6 || x < 0 || x >= 6) continue;
      expected[y * 6 + x] += inputs[0].get(pixel).as_double() * inputs[1].get(tap).as_double();
    }
  }
  EXPECT_EQ(output_of(workload, inputs), expected);
}

TEST(Samples, SoftmaxAgreesWithItsDefinition) {
  const std::vector<double> result = output_of(sample("softmax.tw", {"M=1..4", "N=2"}),
                                               {tensor_of(f16, {2, 2}, {1000, 1000, 0, 1})}, {2});
  const double e = std::exp(1);
  EXPECT_THAT(result, testing::Pointwise(testing::DoubleNear(0x1p-12),
                                         std::vector{0.5, 0.5, 1 / (1 + e), e / (1 + e)}));
}

TEST_F(WorkloadFile, APresetComesAsWordsOrAsOne) {
  const std::string once = fmt::format("1 x {}", kSmallLine);
  EXPECT_EQ(tasks_in({"matmul", "m=1", "n=2", "k=3"}), once);
  EXPECT_EQ(tasks_in({"matmul m=1 n=2 k=3"}), once);
}

TEST_F(WorkloadFile, AListCountsItsDistinctLines) {
  const std::string path = write("list.txt",
                                 "# layers [all]\n\nmatmul m=1 n=2 k=3  # first\n"
                                 "matmul m=9 n=2 k=3\n\tmatmul k=3 n=2 m=1 layout=nn");
  EXPECT_EQ(tasks_in({path}),
            fmt::format("2 x {}; 1 x matmul m=9 n=2 k=3 dtype=f16 layout=nn", kSmallLine));
}

TEST_F(WorkloadFile, TextIsReadHoweverAnEditorSavedIt) {
  const std::string plain = "# a\nmatmul m=1 n=2 k=3\nmatmul m=1 n=2 k=3\n";
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : plain) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& bytes : std::vector<std::string>{
           little, big, little.substr(2), "\xEF\xBB\xBF" + plain, "# caf\xE9\n" + plain,
           "# a\r\nmatmul m=1 n=2 k=3\r\nmatmul m=1 n=2 k=3\r\n\x1A",
           "```\nMatMul M=1 N=2 K=3 dtype=FP16\nmatmul m=1 n=2 k=3 dtype=torch.half layout=NN\n```",
           "# a\rmatmul m=1 n=2 k=3\rmatmul\xC2\xA0m=1\tn = 2 k=3"}) {
    EXPECT_EQ(tasks_in({write("list.txt", bytes)}), fmt::format("2 x {}", kSmallLine));
  }
}

TEST_F(WorkloadFile, AListHoldsProgramsAndCounts) {
  const std::string path = write("list.txt",
                                 "3 PROGRAM first {  # {}\r\n"
                                 "output Y: f32[] = 1  # }\r\n"
                                 " }  # first\r\n"
                                 "count\tworkload\n"
                                 "  20\tmatmul m=1 n=2 k=3\n"
                                 "0 matmul m=9 n=9 k=9\n"
                                 "0 program {\noutput Y: f32[] = 2\n}\n"
                                 "program{\n\n  output Renamed: f32[] =\n 1\n}");
  EXPECT_EQ(tasks_in({path}), fmt::format("4 x output Y: f32[] = 1  # }}\n; 20 x {}", kSmallLine));
  EXPECT_EQ(read_tasks({&path, 1}).notes().at(0).places, 2);
}

TEST_F(WorkloadFile, AnEntryReadsBackAsItsWorkloadAndIsWrittenTheSameAgain) {
  EXPECT_EQ(list_entry(parse("\n size N = 2\n\n output Y: f32[] =\n   N\n"), "7 "),
            "7 program {\n    size N = 2\n    output Y: f32[] =\n      N\n  }");
  std::vector<Workload> workloads{parse(kSmallLine)};
  for (const auto& entry : std::filesystem::directory_iterator(kSamples)) {
    if (entry.path().extension() == ".tw") workloads.push_back(read(entry.path()));
  }
  for (const Workload& workload : workloads) {
    const std::string entry = list_entry(workload, " 5  ");
    const std::string path = write("list.txt", entry);
    const Task task = read_tasks({&path, 1}).tasks().at(0);
    EXPECT_EQ(task.count, 5);
    EXPECT_EQ(key_of(task.text), impl_of(workload).canonical);
    EXPECT_EQ(list_entry(task.workload(), " 5  "), entry);
  }
}

TEST_F(WorkloadFile, ReadAndParseOverrideSizes) {
  const std::string text = "size M = 4 size N = 2 output Y: f32[i: M, j: N] = i";
  const std::string wanted = "size M in 1..8 size N = 3 output Y: f32[i: M, j: N] = i";
  const NamedSizes sizes{{"M", Range{1, 8}}, {"N", 3}};
  const std::string path = write("program", "\xEF\xBB\xBF" + text);
  EXPECT_EQ(parse(text, sizes).text(), wanted);
  EXPECT_EQ(read(path, sizes).text(), wanted);
  EXPECT_THAT([&] { read(path, {{"K", 1}}); }, rejected_with("program: the program has no size"));
  EXPECT_THAT([&] { read(folder / "absent.tw"); }, rejected_with("No such file"));
  EXPECT_THAT([&] { parse(text, {{"M", -1}}); }, rejected_with("M cannot be negative"));
  EXPECT_THAT([&] { parse(kSmallLine, {{"m", 2}}); }, rejected_with("among the preset's keys"));
}

TEST_F(WorkloadFile, OverridesRewriteTheProgramsText) {
  const std::string path =
      write("p.tw", "size M in 1..8  # rows\nsize N =\n  2 * M\noutput Y: f32[i: N] = M\n");
  EXPECT_EQ(tasks_in({path, "N=1..5", "M=3"}),
            "1 x size M = 3  # rows\nsize N in 1..5\n\noutput Y: f32[i: N] = M\n");
  const Workload derived =
      read_tasks(std::vector<std::string>{path, "M=1"}).tasks().at(0).workload();
  EXPECT_THAT(output_of(derived, {}), testing::ElementsAre(1, 1));
}

TEST_F(WorkloadFile, AProgramIsToldByItsTextThoughALineLooksLikeAHeader) {
  const std::string text = "# p\n\noutput Y: f32[] = sum(m: 2, n: 2, k: 2) pad(X[\nm, n, k, m], 0)";
  const std::string program = "input X: f32[2, 2, 2, 2]\n" + text;
  EXPECT_EQ(tasks_in({write("program", "# a\n" + program)}), "1 x # a\n" + program);
}

TEST_F(WorkloadFile, ErrorsNameTheFileAndTheCause) {
  const std::string program =
      write("p.tw", "size M = 4\ninput X: f32[4]\noutput Y: f32[i: M] = X[i]");
  const std::string list = write("list.txt", "matmul m=1 n=2 k=3\n");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "no workload is given"},
      {{folder / "absent.tw"}, "absent.tw: No such file or directory"},
      {{folder}, "Is a directory"},
      {{write("empty.txt", "# none\n")}, "empty.txt: there is no workload in it"},
      {{write("empty.tw", "")}, "empty.tw: line 1, column 1: the program has no output"},
      {{write("bad.txt", "matmul m=1 n=2 k=3\r\n\r\nmatmul m=1 n=2\r\n")},
       "bad.txt: line 3: matmul needs the key k"},
      {{write("a.out", "\177ELF\2\1")}, "a.out: line 1: this is not text"},
      {{write("typo.txt", "matmull m=1 n=2 k=3\nmatmul m=1 n=2 k=3")}, "line 1: unknown preset"},
      {{write("title.txt", "Layers\nmatmul m=1 n=2 k=3")}, "line 1: this is no preset"},
      {{write("1.txt", "# a\n\nprogram {\n\n  output Y: f32[] = X[]\n}")},
       "1.txt: line 5, column 21: there is no tensor named X"},
      {{write("2.txt", "program {\noutput Y: f32[] = 1\nprogram {\n}")},
       "2.txt: line 3: the program that starts on line 1 must end"},
      {{write("3.txt", "program {\noutput Y: f32[] = 1")},
       "3.txt: line 2: the program that starts"},
      {{write("4.txt", "matmul m=1 n=2 k=3\noutput Y: f32[] = 1")},
       "4.txt: line 2: in a list, a program"},
      {{write("5.txt", "1.5 matmul m=1 n=2 k=3")}, "5.txt: line 1: count must be a whole number"},
      {{list, "m=2"}, "'m=2' cannot follow a list"},
      {{program, "K=2"}, "p.tw: the program has no size named 'K'; it has M"},
      {{program, "M=2", "M=3"}, "M is given twice"},
      {{program, "M=-2"}, "M cannot be negative"},
      {{program, "M=2*2"}, "M must be a decimal number"},
      {{program, "M=5"}, "p.tw: line 3, column 23: X is read out of bounds"},
  };
  for (const auto& test : cases) {
    EXPECT_THAT([&] { read_tasks(test.first); }, rejected_with(test.second));
  }
}

}  // namespace
}  // namespace tilewright
