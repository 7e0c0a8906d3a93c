#include "frontend/npy.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "frontend/text_file.h"
#include "tests/frontend/workloads.h"

namespace tilewright {
namespace {

using Npy = FileTest;
using namespace std::string_literals;
using testing::ElementsAre;

/// A file as numpy.save writes it.
std::string npy_file(std::string_view descr, std::string_view shape, std::string_view data,
                     std::string_view fortran_order = "False") {
  const std::string dictionary = fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}",
                                             descr, fortran_order, shape);
  return fmt::format("{}{:<117}\n{}", "\x93NUMPY\1\0v\0"s, dictionary, data);
}

template <typename T>
std::string bytes_of(const std::vector<T>& values) {
  std::string bytes(values.size() * sizeof(T), '\0');
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

TEST_F(Npy, WritesWhatNumpyWould) {
  write_npy(folder / "a.npy", tensor_of(f16, {1, 2}, {1, -2}));
  EXPECT_EQ(read_bytes(folder / "a.npy"), npy_file("'<f2'", "(1, 2)", "\0\x3C\0\xC0"s));
  write_npy(folder / "a.npy", tensor_of(e4m3, {1}, {448}));
  EXPECT_EQ(read_bytes(folder / "a.npy"), npy_file("'<f4'", "(1,)", bytes_of<float>({448})));
  write_npy(folder / "a.npy", tensor_of(u8, {}, {7}));
  EXPECT_EQ(read_bytes(folder / "a.npy"), npy_file("'|u1'", "()", "\7"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(Npy, EveryTypeAndRankComesBack) {
  Random random(1);
  for (const DType type : {DType::kBool, i8, u8, i32, DType::kI64, e4m3, e5m2, f16, bf16, f32}) {
    for (const auto& shape : std::vector<std::vector<int64_t>>{{}, {5}, {0, 3}, {2, 3, 4}}) {
      const Tensor tensor = small_integers(type, shape, random);
      write_npy(folder / "a.npy", tensor);
      EXPECT_TRUE(read_npy(folder / "a.npy", type) == tensor) << to_string(type);
    }
  }
}

TEST_F(Npy, ReadsOtherOrdersAndExactlyConvertibleTypes) {
  const auto numbers = [&](const std::string& bytes, DType type) {
    return numbers_in(read_npy(write("a.npy", bytes), type));
  };
  EXPECT_THAT(numbers(npy_file("'|i1'", "(2, 3)", "\1\2\3\4\5\6", "True"), i8),
              ElementsAre(1, 3, 5, 2, 4, 6));
  EXPECT_THAT(numbers(npy_file("'>i2'", "(2L,)", "\1\2\xFF\xFE"), i32), ElementsAre(258, -2));
  EXPECT_THAT(numbers(npy_file("'<f8'", "(2,)", bytes_of<double>({0.5, -3})), f16),
              ElementsAre(0.5, -3));
  EXPECT_THAT(numbers(npy_file("'<f4'", "(2,)", bytes_of<float>({257, 259})), bf16),
              ElementsAre(256, 260));
  const std::string version_2 = npy_file("'|u1'", "(1,)", "\xFF").replace(6, 4, "\2\0v\0\0\0"s);
  EXPECT_THAT(numbers(version_2, u8), ElementsAre(255));
  EXPECT_THAT(numbers(std::string(version_2).replace(6, 1, "\3"), u8), ElementsAre(255));
  EXPECT_THAT(numbers(npy_file("'>f2'", "(1, 2, 2)", "\x3C\0\x40\0\x42\0\x44\0"s, "True"), f32),
              ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(numbers(npy_file("'<i8'", "(2,)", bytes_of<int64_t>({-128, 127})), i8),
              ElementsAre(-128, 127));
}

TEST_F(Npy, NamesWhatIsWrongWithAFile) {
  const std::string good = npy_file("'<f2'", "(2,)", "abcd");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1,2,3\n", "a.npy: this is not a .npy file"},
      {"PK\3\4", "zip archive"},
      {std::string(good).replace(6, 1, "\11"), "version 9"},
      {good.substr(0, 40), "cut short within its header"},
      {good.substr(0, good.size() - 1), "cut short: the shape [2] needs 4 bytes of data"},
      {good + "e", "too long"},
      {npy_file("'<f4'", "(1,)", bytes_of<float>({0.1F})), "not exact in float16; save it as"},
      {npy_file("'|O'", "(1,)", ""), "the NumPy type '|O'"},
      {npy_file("[('a', '<f2')]", "(1,)", "ab"), "records"},
      {npy_file("'<f2'", "(-1,)", ""), "malformed 'shape'"},
      {npy_file("'<f2'", "(1,)", "ab", "0"), "malformed 'fortran_order'"},
      {npy_file("'<f2'", "(4294967296, 4294967296)", ""), "overflows 64 bits"},
      {npy_file("'<f2'", "(1099511627776,)", "ab"), "needs 2199023255552 bytes of data"},
      {npy_file("'<i8'", "(1,)", bytes_of<int64_t>({2049})), "element 0 (2049) is not exact"},
      {"\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s, "its header has 4294967295 bytes, but the limit is"},
  };
  for (const auto& test : cases) {
    EXPECT_THAT([&] { read_npy(write("a.npy", test.first), f16); }, rejected_with(test.second));
  }
}

TEST_F(Npy, NoDamagedByteDoesMoreThanGetItRejected) {
  const std::string good = npy_file("'<f2'", "(2, 1)", "abcd");
  for (size_t at = 0; at < good.size(); ++at) {
    for (const char byte : "'(),9\xFF") {
      try {
        const std::string path = write("a.npy", std::string(good).replace(at, 1, 1, byte));
        ASSERT_EQ(read_npy(path, f16).elements(), 2) << at;
      } catch (const InputError& error) {
        ASSERT_THAT(error.what(), testing::HasSubstr("a.npy: "));
      }
    }
  }
}

TEST_F(Npy, ALargeArrayPassesInSmallPieces) {
  constexpr int64_t kBytes = int64_t{1} << 22;
  int64_t passed = 0;
  const auto count = [&](int64_t position, std::span<const std::byte> piece) {
    EXPECT_EQ(position, passed % kBytes);
    EXPECT_LE(piece.size(), kBytes / 16);
    passed += std::ssize(piece);
  };
  write_npy(folder / "a.npy", u8, {kBytes}, count);
  NpyReader(folder / "a.npy", u8).read(count);
  EXPECT_EQ(passed, 2 * kBytes);
}

TEST_F(Npy, WritesThroughALinkAndReportsAMissingFolder) {
  const Tensor tensor = tensor_of(i8, {1}, {3});
  std::filesystem::create_symlink(write("real.npy", "old"), folder / "link.npy");
  write_npy(folder / "link.npy", tensor);
  EXPECT_TRUE(read_npy(folder / "real.npy", i8) == tensor);
  EXPECT_THAT([&] { write_npy(folder / "absent" / "a.npy", tensor); },
              rejected_with("a.npy: No such file or directory"));
}

TEST_F(Npy, KeepsThePermissionsOfTheFileThatItReplaces) {
  using std::filesystem::perms;
  const std::string path = write("a.npy", "old");
  for (const perms mode : {perms::owner_read | perms::owner_write, perms::owner_read, perms::all}) {
    std::filesystem::permissions(path, mode);
    write_npy(path, tensor_of(i8, {1}, {3}));
    EXPECT_EQ(std::filesystem::status(path).permissions(), mode);
  }
}

TEST_F(Npy, WritesThroughAnOpenDescriptor) {
  const Tensor tensor = tensor_of(i8, {1}, {3});
  write_npy(folder / "a.npy", tensor);
  std::string expected = "earlier\n";
  const std::string path = write("log", expected);
  const int descriptor = open(path.c_str(), O_WRONLY | O_APPEND);
  const std::string own = fmt::format("/proc/self/fd/{}", descriptor);
  // /dev/stdout and /dev/stderr are such links.
  std::filesystem::create_symlink(own, folder / "link");
  for (const std::string& name :
       {own, fmt::format("/dev/fd/{}", descriptor), (folder / "link").string()}) {
    write_npy(name, tensor);
    expected += read_bytes(folder / "a.npy");
    EXPECT_EQ(read_bytes(path), expected) << name;
  }
  close(descriptor);
}

}  // namespace
}  // namespace tilewright
