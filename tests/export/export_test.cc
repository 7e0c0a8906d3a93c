// Exports are built by the command that their header gives, and then loaded and run.

#include "export/export.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <deque>

#include "runtime/device_tensor.h"
#include "runtime/shared_library.h"
#include "search/api/aliasing.h"
#include "search/evolve/default_schedule.h"
#include "search/measure/check.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace tilewright {
namespace {

using testing::HasSubstr;

/// Each of its names is a keyword, a macro or a name of the launcher's, in C or in CUDA.
constexpr const char* kAwkwardProgram =
    "# */ \" \\\n"
    "#error \"this comment has become code\" ?\?/\n"
    "size t in 0..40\nsize sizes = 8\n"
    "input int: f32[t, sizes]\ninput threadIdx: f32[sizes]\ninput stream: f32[]\n"
    "input math_errhandling: f32[t]\n"
    "let M_PIf: f32[errno: t] = sum(NULL: sizes) int[errno, NULL] * threadIdx[NULL]\n"
    "output workspace: f32[linux: t] = M_PIf[linux] * stream[] + math_errhandling[linux]";

Export export_of(const std::string& name, const Workload& workload, const Target& target) {
  return {.name = name,
          .description = workload.text(),
          .plans = {default_candidate(design_space(workload, target)).plan},
          .in_place = AliasingRule(workload).in_place()};
}

/// Its constants stand on both sides of its input. Of its four plans, which serve M = 1, 2, 3 and
/// 4, the first prepares T, the next two share a preparation of T and U, and the last has none.
Export export_with_constants(const Target& target) {
  const Workload workload = parse(
      "size M in 1..4\nconstant W: u4[4]\ninput X: f32[M, 4]\nconstant B: f32[4]\n"
      "let T: f32[j: 4] = 2 * W[3 - j]\nlet U: f32[j: 4] = B[3 - j] + 1\n"
      "output Y: f32[i: M, j: 4] = X[i, j] * T[3 - j] + U[3 - j]");
  Export exported{.name = "scaled", .serves = {{{1, 1}}, {{2, 2}}, {{3, 3}}}};
  for (const int prepared_blocks : {1, 2, 2, 0}) {
    Schedule schedule(workload, target.arch_name());
    for (int i = 0; i < 3; ++i) {
      const BlockRef block = schedule.get_block(i);
      if (i < prepared_blocks) schedule.prepare(block);
      if (!target.is_cpu()) schedule.bind(schedule.get_loops(block).back(), Unit::kThread);
    }
    exported.plans.push_back(make_candidate(std::move(schedule)).plan);
  }
  return exported;
}

class Exporting : public testing::Test {
 protected:
  /// Builds them into one library, with every warning an error.
  void build(const std::vector<Export>& exports) {
    std::string includes;
    std::string objects;
    bool is_cuda = false;
    for (const Export& exported : exports) {
      const ExportedFiles files = print_export(exported);
      const ExportedFile& header = files.header;
      const ExportedFile& source = files.source;
      folder.write(header.name, header.text);
      folder.write(source.name, source.text);
      constexpr std::string_view kLead = "// Build with: ";
      const size_t begin = header.text.find(kLead) + kLead.size();
      is_cuda = source.name.ends_with(".cu");
      shell(header.text.substr(begin, header.text.find('\n', begin) - begin) +
            (is_cuda ? " -Xcompiler -fPIC -Werror all-warnings" : " -fPIC -Wall -Werror"));
      includes += fmt::format("#include \"{}\"\n", header.name);
      objects += fmt::format(" {}.o", exported.name);
    }
    folder.write("user.c", "#include <errno.h>\n#include <complex.h>\n" + includes + includes);
    shell("cc -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only user.c");
    shell((is_cuda ? "nvcc -shared" : "cc -shared -Wl,-z,defs -fopenmp") + objects +
          " -lm -o a.so");
    library_ = SharedLibrary{folder.path() / "a.so"};
  }

  template <typename Function>
  Function* function(const std::string& name) const {
    return library_.value().find<Function>(name.c_str());
  }

  /// Gives the status's message.
  std::string launch(const std::string& name, const std::vector<void*>& tensors,
                     const std::vector<int64_t>& sizes, void* workspace = nullptr,
                     void* stream = nullptr) const {
    const int status = function<int(void* const*, const int64_t*, void*, void*)>(
        name + "_launch_array")(tensors.data(), sizes.data(), workspace, stream);
    return function<const char*(int)>(name + "_error")(status);
  }

  std::vector<Tensor> run(const Export& exported, const Device& device,
                          std::span<const Tensor> inputs, const std::vector<int64_t>& sizes) const {
    std::deque<DeviceTensor> tensors;
    std::vector<void*> addresses;
    for (const BufferRole role : {BufferRole::kInput, BufferRole::kOutput}) {
      for (const Placement& place : Placement::of(exported.plans.back(), role, sizes)) {
        const DeviceTensor& tensor = tensors.emplace_back(device, place);
        tensor.poison(kPoisons[0]);
        if (role == BufferRole::kInput) tensor.upload(inputs[addresses.size()]);
        addresses.push_back(tensor.data());
      }
    }
    const DeviceMemory workspace = device.allocate(
        static_cast<int64_t>(function<size_t()>(exported.name + "_workspace_bytes")()));
    EXPECT_EQ(launch(exported.name, addresses, sizes, workspace.data(), device.queue()),
              "no error");
    std::vector<Tensor> outputs;
    for (size_t i = inputs.size(); i < tensors.size(); ++i) {
      const auto [tensor, stray_bytes] = tensors[i].download(kPoisons[0]);
      EXPECT_EQ(stray_bytes, 0);
      outputs.push_back(tensor);
    }
    return outputs;
  }

  /// Builds these two with the awkward program and a scatter. Each has one ranged size.
  void expect_right_together(const Target& target, const char* product, const char* filter) {
    const std::vector<Export> exports{
        export_of("product", parse(product), target), export_of("filter", parse(filter), target),
        export_of("int", parse(kAwkwardProgram), target),
        export_of("scatter", parse("scatter shape=8x4 indices=0..6x4 reduce=add"), target)};
    build(exports);
    const std::unique_ptr<Device> device = open_device(target);
    for (const Export& exported : exports) {
      for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{0}, {3}}) {
        const auto kernel = [&](std::span<const Tensor> inputs) {
          return run(exported, *device, inputs, sizes);
        };
        EXPECT_EQ(check_on_host(parse(exported.description), kernel, sizes, 1), std::nullopt)
            << exported.name << " at " << sizes[0];
      }
    }
  }

  void expect_one_preparation_serves_all_sizes(const Target& target) {
    build({export_with_constants(target)});
    const std::unique_ptr<Device> device = open_device(target);
    const auto allocate = [&](const char* bytes) {
      return device->allocate(static_cast<int64_t>(function<size_t()>(bytes)()));
    };
    const auto upload = [&](const Tensor& tensor) {
      DeviceMemory memory = device->allocate(std::ssize(tensor.data));
      device->upload(memory.data(), tensor.data);
      return memory;
    };
    const DeviceMemory prepared = allocate("scaled_prepared_bytes");
    const DeviceMemory workspace = allocate("scaled_workspace_bytes");
    const DeviceMemory w = upload(tensor_of(u8, {2}, {0x21, 0xF3}));
    const DeviceMemory b = upload(tensor_of(f32, {4}, {100, 200, 300, 400}));
    const DeviceMemory x = upload(tensor_of(f32, {16}, std::vector<double>(16, 1)));
    const DeviceMemory y = device->allocate(x.size());
    const auto prepare = [&](const void* first, const void* second, void* memory) {
      using Prepare = int(const void*, const void*, void*, void*);
      return std::string(function<const char*(int)>("scaled_error")(
          function<Prepare>("scaled_prepare")(first, second, memory, device->queue())));
    };
    // The copies of W and B, and two preparations.
    EXPECT_EQ(prepared.size(), 5 * 256);
    EXPECT_EQ(prepare(w.data(), nullptr, prepared.data()), "the pointer to 'B' is null");
    EXPECT_THAT(prepare(prepared.data() + 16, b.data(), prepared.data()), HasSubstr("overlaps W"));
    EXPECT_EQ(launch("scaled", {x.data(), nullptr, y.data()}, {1}, workspace.data()),
              "the pointer to 'prepared' is null");
    EXPECT_EQ(launch("scaled", {x.data(), prepared.data(), prepared.data()}, {1}, workspace.data()),
              "the output Y overlaps prepared");

    ASSERT_EQ(prepare(w.data(), b.data(), prepared.data()), "no error");
    for (const DeviceMemory* freed : {&w, &b})
      device->fill(freed->data(), freed->size(), kPoisons[0]);
    for (int64_t rows = 1; rows <= 4; ++rows) {
      device->fill(y.data(), y.size(), kPoisons[0]);
      device->fill(workspace.data(), workspace.size(), kPoisons[0]);
      EXPECT_EQ(launch("scaled", {x.data(), prepared.data(), y.data()}, {rows}, workspace.data(),
                       device->queue()),
                "no error");
      Tensor last_row = Tensor::zeros(f32, {4});
      device->download(last_row.data, y.data() + ((rows - 1) * std::ssize(last_row.data)));
      EXPECT_THAT(numbers_in(last_row), testing::ElementsAre(103, 205, 307, 431)) << rows;
    }
  }

  static bool has_nvcc() { return std::system("command -v nvcc >/dev/null") == 0; }

  ScratchFolder folder;

 private:
  void shell(const std::string& command) const {
    const int status = std::system(
        fmt::format("cd '{}' && {} >log 2>&1", folder.path().string(), command).c_str());
    if (status != 0) fail<Error>("{}\n{}", command, folder.read("log"));
  }

  std::optional<SharedLibrary> library_;
};

using ExportingGpu = Exporting;

TEST_F(Exporting, SeveralLinkIntoOneProgramAndAreRightOnTheCpu) {
  expect_right_together(resolve_target("cpu"), "matmul m=0..4 n=16 k=8 epilogue=bias,relu",
                        "conv2d n=0..3 h=2 w=2 c=4 k=8 r=1 s=2");
}

TEST_F(ExportingGpu, SeveralLinkIntoOneProgramAndAreRight) {
  if (gpu_count() == 0 || !has_nvcc()) GTEST_SKIP() << "no GPU, or no nvcc";
  // On Hopper these take tiled and im2col tensor maps.
  expect_right_together(resolve_target("cuda"), "matmul m=0..300 n=128 k=192 epilogue=bias,relu",
                        "conv2d n=0..40 h=8 w=8 c=64 k=64 r=3 s=3 pad=1");
}

TEST_F(Exporting, OnePreparationServesAllSizesOnTheCpu) {
  expect_one_preparation_serves_all_sizes(resolve_target("cpu"));
  EXPECT_THAT(folder.read("scaled.h"), HasSubstr("in_W: u4[4], two to a byte"));
}

TEST_F(ExportingGpu, OnePreparationServesAllSizes) {
  if (gpu_count() == 0 || !has_nvcc()) GTEST_SKIP() << "no GPU, or no nvcc";
  expect_one_preparation_serves_all_sizes(resolve_target("cuda"));
}

TEST_F(Exporting, CudaBuildsWithNvccWhateverTheNames) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  build({export_of("product", parse("matmul m=1..300 n=128 k=192"), resolve_target("sm_90")),
         export_of("int", parse(kAwkwardProgram), resolve_target("sm_80")),
         export_with_constants(resolve_target("sm_90"))});
  alignas(256) static std::array<std::array<char, 65536>, 3> memory;
  EXPECT_THAT(launch("product", {memory[0].data() + 2, memory[1].data(), memory[2].data()}, {8}),
              HasSubstr("needs 'A' at a multiple of 16 bytes"));
}

TEST_F(Exporting, BalancedTilesBuildWithNvcc) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  Rejections rejections;
  const std::optional<Candidate> candidate = try_lower(
      design_space(parse("matmul m=1..300 n=128 k=64 layout=nt"), resolve_target("sm_90")),
      {{"rows", "second"}, {"width", "32"}, {"tiles", "balanced"}}, rejections);
  build({{.name = "product", .plans = {candidate.value().plan}}});
  EXPECT_THAT(folder.read("product.cu"), HasSubstr("granules"));
}

TEST_F(Exporting, DispatchesBySizeAndRefusesWhatTheLibraryDoes) {
  // The plans differ in their results, which shows which one has run.
  const auto adding = [](int number) {
    const Workload workload =
        parse(fmt::format("size N in 0..8\ninput X: f32[N]\ninput W: f32[8]\n"
                          "let T: f32[i: 8] = W[7 - i]\n"
                          "output Y: f32[i: N] = X[i] + T[i] + {}",
                          number));
    return make_reference(workload, resolve_target("cpu")).plan;
  };
  build({{.name = "add",
          .plans = {adding(1), adding(2)},
          .serves = {{{1, 2}, {5, 5}}},
          .in_place = {{0, 2}}}});
  alignas(256) std::array<float, 256> memory{};
  float* const x = memory.data();
  float* const w = &memory[16];
  float* const y = &memory[32];
  float* const workspace = &memory[64];
  ASSERT_EQ(function<size_t()>("add_workspace_bytes")(), 256);

  std::vector<float> added;
  for (int64_t size = 1; size <= 6; ++size) {
    using Launch = int(const void*, const void*, void*, int64_t, void*, void*);
    EXPECT_EQ(function<Launch>("add_launch")(x, w, y, size, workspace, nullptr), 0);
    added.push_back(y[size - 1]);
  }
  EXPECT_THAT(added, testing::ElementsAre(1, 1, 2, 2, 1, 2));

  const auto before = memory;
  const auto status = [&](const std::vector<void*>& tensors, int64_t size = 4) {
    return launch("add", tensors, {size}, workspace);
  };
  EXPECT_EQ(status({x, w, y}, 9), "size N is outside its range 0..8");
  EXPECT_EQ(status({x, w, y}, -1), "size N is outside its range 0..8");
  EXPECT_EQ(status({x, nullptr, y}), "the pointer to 'W' is null");
  EXPECT_EQ(status({reinterpret_cast<char*>(x) + 1, w, y}),
            "this kernel needs 'X' at a multiple of 4 bytes");
  EXPECT_EQ(status({x, w, w + 7}), "the output Y overlaps W");
  EXPECT_EQ(status({x, w, x + 3}), "the output Y overlaps X in part");
  EXPECT_EQ(status({x, w, workspace - 3}), "Y overlaps the workspace");
  EXPECT_EQ(launch("add", {x, w, y}, {4}), "this kernel needs a workspace");
  EXPECT_EQ(launch("add", {x, w, y}, {4}, workspace + 1),
            "the workspace must be at a multiple of 256 bytes");
  EXPECT_EQ(memory, before);

  EXPECT_EQ(status({nullptr, w, nullptr}, 0), "no error");
  EXPECT_EQ(status({x, w, x + 4}), "no error");
  EXPECT_EQ(status({x, w, x}), "no error");
  EXPECT_EQ(x[0], 2);
}

TEST(ExportName, IsAnIdentifierAndNoPath) {
  for (const char* name : {"", "../up", "a b", "9lives", "_x", "a\"b", "caf\xC3\xA9"}) {
    EXPECT_THAT([&] { check_export_name(name); },
                testing::ThrowsMessage<InputError>(HasSubstr("a letter and then")))
        << name;
  }
}

}  // namespace
}  // namespace tilewright
