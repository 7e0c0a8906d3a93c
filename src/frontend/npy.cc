#include "frontend/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <fstream>
#include <utility>

#include "frontend/text_file.h"
#include "support/file.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr int64_t kPieceElements = int64_t{1} << 16;

/// The type that stands for `type` in a file.
DType carrier_of(DType type, std::optional<Coding> coding) {
  if (coding == Coding::kI4) return i8;
  const bool is_narrow = type == bf16 || type == e4m3 || type == e5m2;
  return is_narrow || (coding && codes_floats(*coding)) ? f32 : type;
}

NpyElement element_for(DType carrier) {
  char kind = is_float(carrier) ? 'f' : 'i';
  if (carrier == u8) kind = 'u';
  if (carrier == DType::kBool) kind = 'b';
  return {kind, byte_size(carrier)};
}

/// Holds every value of every element type exactly, on x86-64 and on AArch64.
using Exact = long double;

Exact stored_value(const std::byte* bytes, const NpyElement& element) {
  std::uint64_t bits = 0;
  for (int64_t i = 0; i < element.bytes; ++i) {
    const int64_t at = element.is_big_endian ? i : element.bytes - 1 - i;
    bits = (bits << 8) | static_cast<unsigned char>(bytes[at]);
  }
  const int64_t unused = 64 - 8 * element.bytes;
  if (element.kind == 'b') return bits != 0 ? 1 : 0;
  if (element.kind == 'u') return bits;
  if (element.kind == 'i') return static_cast<int64_t>(bits << unused) >> unused;
  if (element.bytes == 8) return std::bit_cast<double>(bits);
  return Scalar{element.bytes == 4 ? f32 : f16, bits}.as_double();
}

std::optional<Scalar> exactly(DType type, Exact value) {
  if (type == DType::kI64) {
    if (!(value >= -0x1p63L && value < 0x1p63L) || value != std::trunc(value)) return std::nullopt;
    return Scalar::of_int(type, static_cast<int64_t>(value));
  }
  const Scalar result = Scalar::of(type, static_cast<double>(value));
  const double back = result.as_double();
  if (back == value || (std::isnan(back) && std::isnan(value))) return result;
  return std::nullopt;
}

/// Where the element at a row-major position lies in Fortran order.
int64_t column_major_position(int64_t position, const std::vector<int64_t>& shape) {
  int64_t result = 0;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    result = result * shape[axis] + position % shape[axis];
  }
  return result;
}

/// Nothing if the type has no such value. Only a float is rounded: integers that a float coding
/// lacks are more likely to be its codes. Nor does NaN become a number, or a sign get lost.
std::optional<Scalar> code_of(Coding coding, Exact value, const NpyElement& element) {
  const std::uint32_t code = encode(coding, static_cast<float>(value));
  const bool rounds = codes_floats(coding) && element.kind == 'f' &&
                      (coding == Coding::kE8M0 ? !(value < 0) : !std::isnan(value));
  if (!rounds && decode(coding, code) != value) return std::nullopt;
  return Scalar::of_int(u8, code);
}

/// `first` is the position in the file of the first of the `stored` elements. With a `coding`, it
/// gives a byte for each code.
Tensor converted_piece(std::span<const std::byte> stored, int64_t first, const NpyHeader& header,
                       DType type, std::optional<Coding> coding) {
  const NpyElement& element = header.element;
  const DType carrier = carrier_of(type, coding);
  const int64_t count = std::ssize(stored) / element.bytes;
  Tensor piece = Tensor::zeros(type, {count});
  for (int64_t i = 0; i < count; ++i) {
    const Exact value = stored_value(&stored[i * element.bytes], element);
    const std::optional<Scalar> exact =
        coding ? code_of(*coding, value, element) : exactly(carrier, value);
    if (!exact) {
      const int64_t position =
          header.is_fortran_order
              ? column_major_position(first + i, {header.shape.rbegin(), header.shape.rend()})
              : first + i;
      if (coding) {
        fail<InputError>("element {} ({}) is no value of {}; the file holds values, and not codes",
                         position, static_cast<double>(value), to_string(*coding));
      }
      fail<InputError>("it holds {0}, and element {1} ({2}) is not exact in {3}; save it as {3}",
                       to_string(element), position, static_cast<double>(value),
                       to_string(element_for(carrier)));
    }
    piece.set(i, apply(Op::kCast, type, std::array{*exact}));
  }
  return piece;
}

/// Makes bytes of the codes of a packed tensor, as they come. In Fortran order, a byte's two codes
/// lie as far apart as there are elements for each index of the last axis.
class Packer {
 public:
  explicit Packer(const NpyHeader& header) {
    if (header.shape.empty() || header.shape.back() % 2 != 0) {
      fail<InputError>("its last extent must be even, since two elements make a byte");
    }
    if (header.is_fortran_order) {
      distance_ = Tensor{u8, {header.shape.begin(), header.shape.end() - 1}}.elements();
    }
  }

  /// The bytes that these codes complete.
  std::vector<std::byte> pack(std::span<const std::byte> codes) {
    std::vector<std::byte> bytes;
    for (const std::byte code : codes) {
      if (std::ssize(low_) < distance_) {
        low_.push_back(code);
        continue;
      }
      bytes.push_back(low_[paired_] | (code << 4));
      if (++paired_ < distance_) continue;
      low_.clear();
      paired_ = 0;
    }
    return bytes;
  }

 private:
  int64_t distance_ = 1;
  std::vector<std::byte> low_;
  int64_t paired_ = 0;
};

Tensor decoded_bytes(const Tensor& bytes, Coding coding) {
  const int64_t codes = is_packed(coding) ? 2 : 1;
  Tensor values = Tensor::zeros(carrier_of(u8, coding), {codes * std::ssize(bytes.data)});
  for (int64_t i = 0; i < values.shape[0]; ++i) {
    const auto code = std::to_integer<std::uint32_t>(bytes.data[i / codes]) >> (4 * (i % codes));
    values.set(i, Scalar::of(values.type, decode(coding, code)));
  }
  return values;
}

Tensor as_carried(Tensor tensor, std::optional<Coding> coding) {
  if (coding) return decoded_bytes(tensor, *coding);
  const DType carrier = carrier_of(tensor.type, coding);
  if (carrier == tensor.type) return tensor;
  Tensor wide = Tensor::zeros(carrier, tensor.shape);
  const int64_t count = tensor.elements();
  for (int64_t i = 0; i < count; ++i) {
    wide.set(i, apply(Op::kCast, carrier, std::array{tensor.get(i)}));
  }
  return wide;
}

}  // namespace

NpyReader::NpyReader(std::istream& bytes, DType type, std::optional<Coding> coding)
    : bytes_(&bytes), type_(type), coding_(coding), header_(take_npy_header(bytes)) {}

NpyReader::NpyReader(const std::filesystem::path& path, DType type, std::optional<Coding> coding)
    : name_(path.string()),
      file_(std::make_unique<std::ifstream>(open_file(path))),
      bytes_(file_.get()),
      type_(type),
      coding_(coding) {
  naming_file([&] { header_ = take_npy_header(*bytes_); });
}

void NpyReader::naming_file(const std::function<void()>& work) const {
  try {
    work();
  } catch (const InputError& error) {
    if (name_.empty()) throw;
    fail<InputError>("{}: {}", name_, error.what());
  }
}

void NpyReader::read(const std::function<void(int64_t, std::span<const std::byte>)>& take) {
  naming_file([&] {
    const int64_t count = Tensor{type_, shape()}.elements();
    const int64_t width = header_.element.bytes;
    const std::string needs = fmt::format("the shape [{}] needs {} bytes of data",
                                          join(shape(), ", "), checked_mul(count, width));
    const bool is_stored_so = !coding_ && carrier_of(type_, coding_) == type_ &&
                              header_.element == element_for(type_) && type_ != DType::kBool;
    std::optional<Packer> packer;
    if (is_packed(coding_)) packer.emplace(header_);
    int64_t packed = 0;
    std::vector<std::byte> stored;
    for (int64_t position = 0; position < count; position += kPieceElements) {
      stored.resize(std::min(kPieceElements, count - position) * width);
      if (!bytes_->read(reinterpret_cast<char*>(stored.data()), std::ssize(stored))) {
        fail<InputError>("the file is cut short: {}, but there are {}", needs,
                         (position * width) + bytes_->gcount());
      }
      if (is_stored_so) {
        take(position, stored);
        continue;
      }
      const Tensor piece = converted_piece(stored, position, header_, type_, coding_);
      if (!packer) {
        take(position, piece.data);
      } else if (const std::vector<std::byte> bytes = packer->pack(piece.data); !bytes.empty()) {
        take(std::exchange(packed, packed + std::ssize(bytes)), bytes);
      }
    }
    if (bytes_->peek() != std::istream::traits_type::eof()) {
      fail<InputError>("the file is too long: {}, but more follow", needs);
    }
  });
}

Tensor NpyReader::read() {
  // It grows with what the file has, rather than with what its header claims.
  Tensor stored{type_, shape()};
  read([&](int64_t /*position*/, std::span<const std::byte> piece) {
    stored.data.insert(stored.data.end(), piece.begin(), piece.end());
  });
  if (is_packed(coding_)) stored.shape.back() /= 2;
  if (!is_fortran_order()) return stored;
  Tensor tensor = Tensor::zeros(type_, stored.shape);
  const int64_t count = tensor.elements();
  for (int64_t i = 0; i < count; ++i)
    tensor.set(i, stored.get(column_major_position(i, stored.shape)));
  return tensor;
}

Tensor read_npy(std::istream& bytes, DType type) { return NpyReader(bytes, type).read(); }

Tensor read_npy(const std::filesystem::path& path, DType type, std::optional<Coding> coding) {
  return NpyReader(path, type, coding).read();
}

void write_npy(const std::filesystem::path& path, DType type, const std::vector<int64_t>& shape,
               const std::function<void(int64_t, std::span<std::byte>)>& fill,
               std::optional<Coding> coding) {
  std::vector<int64_t> declared = shape;
  if (is_packed(coding)) declared.back() *= 2;
  replace_file(path, [&](std::ostream& file) {
    file << npy_header_bytes(element_for(carrier_of(type, coding)), declared);
    const int64_t count = Tensor{type, shape}.elements();
    for (int64_t position = 0; position < count; position += kPieceElements) {
      Tensor piece = Tensor::zeros(type, {std::min(kPieceElements, count - position)});
      fill(position, piece.data);
      piece = as_carried(std::move(piece), coding);
      file.write(reinterpret_cast<const char*>(piece.data.data()), std::ssize(piece.data));
    }
  });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor,
               std::optional<Coding> coding) {
  write_npy(
      path, tensor.type, tensor.shape,
      [&](int64_t position, std::span<std::byte> piece) {
        std::copy_n(&tensor.data[position * byte_size(tensor.type)], piece.size(), piece.begin());
      },
      coding);
}

}  // namespace tilewright
