// NumPy's .npy files. bf16 and narrower floats travel as float32, and are rounded when read. A
// file has an element for each code, where a packed tensor has a byte for each two.
#pragma once

#include <filesystem>
#include <functional>
#include <istream>
#include <memory>
#include <optional>
#include <span>

#include "frontend/npy_header.h"
#include "ir/coding.h"
#include "ir/tensor.h"

namespace tilewright {

/// An array that is read as elements of `type`, a piece at a time, so that it need not be in memory
/// twice. With a `coding`, those are its bytes. Throws InputError, with the file's name if it has
/// one.
class NpyReader {
 public:
  /// These two read the header. The stream must outlive the reader.
  NpyReader(std::istream& bytes, DType type, std::optional<Coding> coding = {});
  NpyReader(const std::filesystem::path& path, DType type, std::optional<Coding> coding = {});

  /// The file's.
  const std::vector<int64_t>& shape() const { return header_.shape; }
  /// Whether the first axis is the one that varies fastest in the file.
  bool is_fortran_order() const { return header_.is_fortran_order; }

  /// Passes on all the elements, in the file's order. `position` is that of a piece's first.
  void read(const std::function<void(int64_t position, std::span<const std::byte> piece)>& take);
  /// Reads them all into a tensor instead.
  Tensor read();

 private:
  void naming_file(const std::function<void()>& work) const;

  std::string name_;
  std::unique_ptr<std::istream> file_;
  std::istream* bytes_;
  DType type_;
  std::optional<Coding> coding_;
  NpyHeader header_;
};

Tensor read_npy(std::istream& bytes, DType type);
Tensor read_npy(const std::filesystem::path& path, DType type, std::optional<Coding> coding = {});

/// Replaces the file as a whole, or not at all. `fill` gives the elements from a row-major position
/// on, a piece at a time.
void write_npy(const std::filesystem::path& path, DType type, const std::vector<int64_t>& shape,
               const std::function<void(int64_t position, std::span<std::byte> piece)>& fill,
               std::optional<Coding> coding = {});
void write_npy(const std::filesystem::path& path, const Tensor& tensor,
               std::optional<Coding> coding = {});

}  // namespace tilewright
