#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <system_error>

#include "ir/target.h"
#include "runtime/build_folder.h"
#include "runtime/compile.h"
#include "runtime/software.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::string contents_of(const std::string& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return std::move(bytes).str();
}

/// CC may have several words, as in `ccache gcc`. No shell reads them.
std::vector<std::string> compiler_words() {
  const char* variable = std::getenv("CC");
  std::istringstream text(variable != nullptr ? variable : "");
  std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
  if (words.empty()) words.emplace_back("cc");
  return words;
}

/// The file that a command would run, and its size, which tell a compiler's versions apart.
std::optional<std::string> identify_program(const std::string& command) {
  const char* path = std::getenv("PATH");
  const bool is_searched = command.find('/') == std::string::npos && path != nullptr;
  std::istringstream folders(is_searched ? path : ".");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code error;
    const auto file = std::filesystem::canonical(std::filesystem::path(folder) / command, error);
    const std::uintmax_t bytes = error ? 0 : std::filesystem::file_size(file, error);
    if (!error) return fmt::format("{} ({} bytes)", file.string(), bytes);
  }
  return std::nullopt;
}

/// Returns an empty image if the compiler fails, and leaves its log in the folder.
std::string build_shared_object(BuildFolder& folder, const std::string& source, int arch,
                                bool with_openmp) {
  const std::string input = folder.file("kernel.c");
  const std::string output = folder.file("kernel.so");
  if (!(std::ofstream(input) << source << std::flush)) fail<Error>("cannot write {}", input);

  std::vector<std::string> words = compiler_words();
  for (std::string& flag : c_flags(arch)) words.push_back(std::move(flag));
  if (with_openmp) words.emplace_back("-fopenmp");
  words.insert(words.end(), {"-pipe", "-fPIC", "-shared", "-s", "-o", output, input, "-lm"});
  return folder.run_compiler(words) ? contents_of(output) : "";
}

/// Throws NoCompiler if the compiler fails on next to nothing too, as one without OpenMP does.
void check_compiler(int arch, bool with_openmp) {
  BuildFolder folder;
  const char* source = with_openmp
                           ? "void probe(volatile int* n) {\n#pragma omp parallel\n*n = 0;\n}\n"
                           : "void probe(void) {}\n";
  if (!build_shared_object(folder, source, arch, with_openmp).empty()) return;
  fail<NoCompiler>(
      "the C compiler '{}' failed for {} even on a tiny program{}; set CC to a GCC or Clang that "
      "builds it:\n{}",
      compiler_words().front(), arch_name(arch), with_openmp ? " with OpenMP" : "",
      contents_of(folder.log()));
}

}  // namespace

std::vector<std::string> c_flags(int arch) {
  std::vector<std::string> flags{"-std=gnu11", "-O2", "-ffp-contract=fast", "-fno-math-errno"};
  if (arch != kPortable) flags.insert(flags.end(), {"-mavx2", "-mfma", "-mf16c"});
  if (arch == kAvx512 || arch == kAvx512Vnni) {
    flags.insert(flags.end(), {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"});
  }
  if (arch == kAvx2Vnni) flags.emplace_back("-mavxvnni");
  if (arch == kAvx512Vnni) flags.emplace_back("-mavx512vnni");
  return flags;
}

std::string c_compiler_of(int arch) {
  const auto identify = [](const std::string& word) {
    return identify_program(word).value_or(word);
  };
  return join(compiler_words(), " ", identify) + " " + join(c_flags(arch), " ");
}

std::string c_compiler_version() {
  BuildFolder folder;
  std::vector<std::string> words = compiler_words();
  words.emplace_back("--version");
  if (!folder.run_compiler(words)) return words.front();
  const std::string text = contents_of(folder.log());
  return text.substr(0, text.find('\n'));
}

Binary compile_c(const std::string& source, int arch) {
  const bool with_openmp = source.find("#pragma omp") != std::string::npos;
  BuildFolder folder;
  Binary binary{.image = build_shared_object(folder, source, arch, with_openmp), .arch = arch};
  if (!binary.image.empty()) return binary;
  check_compiler(arch, with_openmp);
  fail<Error>("the C compiler '{}' failed for {}:\n{}", compiler_words().front(), arch_name(arch),
              contents_of(folder.log()));
}

}  // namespace tilewright
