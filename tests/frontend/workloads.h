// What the tests of the front end share.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "ir/verify.h"
#include "support/text.h"
#include "tests/support/source_tree.h"
#include "tests/support/tensors.h"

namespace tilewright {

inline const std::filesystem::path kSamples = in_source_tree("workloads");

inline auto rejected_with(const std::string& message) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(message));
}

inline std::vector<Tensor> small_inputs(const Program& program, std::span<const int64_t> sizes) {
  Random random(1);
  std::vector<Tensor> inputs;
  for (const BufferId id : program.with_role(BufferRole::kInput)) {
    inputs.push_back(small_integers(program.buffer(id).type, shape_of(program, id, sizes), random));
  }
  return inputs;
}

/// The first output of a workload.
inline std::vector<double> output_of(const Workload& workload, const std::vector<Tensor>& inputs,
                                     const std::vector<int64_t>& sizes = {}) {
  verify(impl_of(workload).program);
  return numbers_in(evaluate(impl_of(workload).program, inputs, sizes).at(0));
}

/// The inputs and then the outputs, as `A: f16[3, 5]`.
inline std::string signature_of(const std::string& line) {
  const Program program = impl_of(parse(line)).program;
  std::vector<std::string> parts;
  for (const BufferRole role : {BufferRole::kInput, BufferRole::kOutput}) {
    for (const BufferId id : program.with_role(role)) {
      const Buffer& buffer = program.buffer(id);
      parts.push_back(fmt::format(
          "{}: {}[{}]{}", buffer.name, to_string(buffer.type),
          join(buffer.shape, ", ", [](const Index& extent) { return to_string(extent); }),
          buffer.strides.empty() ? "" : fmt::format(" by [{}]", join(buffer.strides, ", "))));
    }
  }
  return join(parts, "; ");
}

inline std::string key_of(const std::string& text) { return impl_of(parse(text)).canonical; }

/// A test with an empty folder of its own.
class FileTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "tilewright-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string write(const std::string& name, std::string_view bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  std::filesystem::path folder;
};

}  // namespace tilewright
