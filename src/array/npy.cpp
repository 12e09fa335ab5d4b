#include <cupola/array/npy.hpp>

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <utility>

#include "core/bytes.hpp"
#include "core/descriptor.hpp"
#include "core/numbers.hpp"

namespace cupola {
namespace {

using detail::fail;

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::size_t kLargestNpy = std::size_t{1} << 40;
constexpr std::size_t kLargestNpyHeader = 1 << 16;
constexpr std::size_t kMostDimensions = 64;  // NumPy's own limit.

/// NumPy's letter for a type, as in "f" of "<f4". It has none for bfloat16 and the 8-bit floats.
char kind_letter(DType type) {
  constexpr std::string_view kByDlpackCode{"iuf\0\0cb", 7};
  const std::size_t code = info_of(type).dlpack_code;
  return code < kByDlpackCode.size() ? kByDlpackCode[code] : '\0';
}

std::optional<std::size_t> size_in_bytes(DType dtype, const std::vector<std::size_t>& shape) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  std::size_t size = size_of(dtype);
  for (const std::size_t extent : shape) {
    if (__builtin_mul_overflow(size, extent, &size)) return std::nullopt;
  }
  return size;
}

/// The header is the text of a Python dict.
class NpyHeader {
 public:
  NpyHeader(std::string_view text, std::string_view what) : text_(text), what_(what) {}

  /// The type, and whether its bytes are in the other order.
  std::pair<DType, bool> dtype() const {
    std::string_view value = value_of("descr");
    if (value.starts_with('[')) refuse_type("records");
    if (!value.starts_with('\'') && !value.starts_with('"')) refuse("descr");
    value = value.substr(1, value.find(value[0], 1) - 1);
    const bool is_swapped = value.starts_with('>');
    value.remove_prefix(std::min(value.find_first_not_of("<>|="), value.size()));
    for (const DTypeInfo& row : kDTypes) {
      const char letter = kind_letter(row.dtype);
      if (letter && value == fmt::format("{}{}", letter, row.size)) return {row.dtype, is_swapped};
    }
    switch (value.empty() ? '\0' : value[0]) {
      case 'O': refuse_type("Python objects");
      case 'U':
      case 'S': refuse_type("text");
      case 'M':
      case 'm': refuse_type("dates or durations");
      default: refuse_type(fmt::format("elements of type '{}'", value.substr(0, 16)));
    }
  }

  bool is_fortran_order() const {
    const std::string_view value = value_of("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) refuse("fortran_order");
    return value.starts_with("True");
  }

  std::vector<std::size_t> shape() const {
    std::string_view value = value_of("shape");
    if (!value.starts_with('(')) refuse("shape");
    value.remove_prefix(1);
    std::vector<std::size_t> shape;
    while (true) {
      // Python 2 wrote "3L".
      value.remove_prefix(std::min(value.find_first_not_of(", L"), value.size()));
      if (value.starts_with(')')) return shape;
      const auto [end, error] =
          std::from_chars(value.data(), value.data() + value.size(), shape.emplace_back());
      if (error != std::errc{} || shape.size() > kMostDimensions) refuse("shape");
      value.remove_prefix(end - value.data());
    }
  }

 private:
  std::string_view value_of(std::string_view key) const {
    const std::size_t colon = text_.find(':', text_.find(key));
    const std::size_t start = colon == text_.npos ? colon : text_.find_first_not_of(' ', colon + 1);
    if (start == text_.npos) refuse(key);
    return text_.substr(start);
  }

  [[noreturn]] void refuse(std::string_view key) const {
    fail<FormatError>("{} is damaged: its header has no valid '{}'", what_, key);
  }

  [[noreturn]] void refuse_type(std::string_view contents) const {
    fail<FormatError>("{} holds {}; only arrays of numbers and bools can be read", what_, contents);
  }

  std::string_view text_;
  std::string_view what_;
};

std::string to_c_order(std::string_view data, const std::vector<std::size_t>& shape,
                       std::size_t item) {
  std::vector<std::size_t> strides(shape.size(), item);
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  std::string result(data.size(), '\0');
  std::vector<std::size_t> index(shape.size());
  for (std::size_t to = 0, from = 0; to < result.size(); to += item) {
    std::memcpy(&result[to], &data[from], item);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

/// What the start of a file says, which is checked before the rest is read.
struct NpyLayout {
  void require_file_size(std::size_t size, std::string_view what) const {
    const std::size_t present = size - std::min(size, data_offset);
    if (present < data_size) {
      fail<FormatError>("{} is truncated: its shape needs more than its {} bytes of data", what,
                        present);
    }
    if (present > data_size) {
      fail<FormatError>("{} has bytes after its array, as when several are saved to one file",
                        what);
    }
  }

  NpyArray array_from(std::string data) const {
    const std::size_t item = size_of(dtype);
    if (is_fortran_order) data = to_c_order(data, shape, item);
    const std::size_t number = is_complex(dtype) ? item / 2 : item;
    for (std::size_t at = 0; is_swapped && at < data.size(); at += number) {
      std::reverse(&data[at], &data[at] + number);
    }
    return {dtype, shape, std::move(data)};
  }

  DType dtype;
  bool is_swapped;
  bool is_fortran_order;
  std::vector<std::size_t> shape;
  std::size_t data_offset;
  std::size_t data_size;
};

NpyLayout read_npy_layout(std::string_view bytes, std::string_view what) {
  if (bytes.starts_with("PK")) {
    fail<FormatError>("{} is a .npz archive: save the one array with numpy.save", what);
  }
  if (!bytes.starts_with(kNpyMagic)) {
    fail<FormatError>("{} is {}", what, bytes.empty() ? "empty" : "not a .npy file");
  }
  detail::ByteReader reader{bytes.substr(kNpyMagic.size()), what};
  const int version = reader.get<std::uint8_t>();
  reader.get<std::uint8_t>();
  if (version < 1 || version > 3) {
    fail<FormatError>("{} has .npy format version {}; versions 1 to 3 can be read", what, version);
  }
  const std::size_t length =
      version == 1 ? reader.get<std::uint16_t>() : reader.get<std::uint32_t>();
  if (length > kLargestNpyHeader) {
    fail<FormatError>("{} declares a header of {} bytes, over the limit of {}", what, length,
                      kLargestNpyHeader);
  }
  const std::string_view text = reader.take(length);

  const NpyHeader header{text, what};
  const auto [dtype, is_swapped] = header.dtype();
  std::vector<std::size_t> shape = header.shape();
  const auto size = size_in_bytes(dtype, shape);
  if (!size || *size > kLargestNpy) {
    fail<FormatError>("{} declares an array over the limit of {} bytes", what, kLargestNpy);
  }
  const std::size_t offset = text.data() + text.size() - bytes.data();
  return {dtype, is_swapped, header.is_fortran_order(), std::move(shape), offset, *size};
}

}  // namespace

NpyArray NpyArray::zeros(DType dtype, std::vector<std::size_t> shape) {
  const auto size = size_in_bytes(dtype, shape);
  if (!size || *size > kLargestNpy || shape.size() > kMostDimensions) {
    throw ValueError("the array's shape is too large");
  }
  return {dtype, std::move(shape), std::string(*size, '\0')};
}

NpyArray NpyArray::as(DType type, std::string_view what) const {
  NpyArray result = zeros(type, shape);
  const std::size_t from = size_of(dtype);
  const std::size_t to = size_of(type);
  // A model's largest outputs take this way: a bfloat16 is the upper half of a float32.
  const bool is_widened = dtype == DType::BFloat16 && type == DType::Float32;
  for (std::size_t i = 0; i * from < data.size(); ++i) {
    if (is_widened) {
      std::memcpy(&result.data[i * to + 2], &data[i * from], 2);
    } else if (detail::store_number(detail::load_number(dtype, &data[i * from]), type,
                                    &result.data[i * to]) != detail::Stored::Exactly) {
      fail<ValueError>("element {} of {} is not exactly a {}: round the {} array to that first", i,
                       what, to_string(type), to_string(dtype));
    }
  }
  return result;
}

NpyArray parse_npy(std::string_view bytes, std::string_view what) {
  const NpyLayout layout = read_npy_layout(bytes, what);
  layout.require_file_size(bytes.size(), what);
  return layout.array_from(std::string{bytes.substr(layout.data_offset)});
}

NpyArray load_npy(const std::filesystem::path& path) {
  constexpr std::size_t kBeforeHeader = 12;
  const std::string& what = path.native();
  const auto file = detail::Descriptor::open(what, O_RDONLY);
  std::string bytes;
  file.read_into(bytes, kBeforeHeader + kLargestNpyHeader);
  const NpyLayout layout = read_npy_layout(bytes, what);
  if (const auto size = file.size()) layout.require_file_size(*size, what);

  bytes.erase(0, layout.data_offset);
  // One byte more shows whether a pipe ends where it should.
  file.read_into(bytes, layout.data_size - std::min(layout.data_size, bytes.size()) + 1);
  layout.require_file_size(layout.data_offset + bytes.size(), what);
  return layout.array_from(std::move(bytes));
}

void append_npy(StagedFile& file, const NpyArray& array) {
  if (array.dtype == DType::Unknown ||
      size_in_bytes(array.dtype, array.shape) != array.data.size() ||
      array.shape.size() > kMostDimensions) {
    throw ValueError("the array's type, shape and data do not make a .npy file");
  }
  if (!kind_letter(array.dtype)) return append_npy(file, array.as(DType::Float32));
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': (",
                                   kind_letter(array.dtype), size_of(array.dtype));
  for (const std::size_t extent : array.shape) header += fmt::format("{},", extent);
  header += ")}";
  // The data starts on a multiple of 64 bytes.
  constexpr std::size_t kBeforeHeader = 10;
  header.append(63 - (kBeforeHeader + header.size()) % 64, ' ') += '\n';

  detail::ByteWriter start{std::string{kNpyMagic} + '\x01' + '\0'};
  start.put(static_cast<std::uint16_t>(header.size()));
  file.append(start.bytes + header);
  file.append(array.data);
}

}  // namespace cupola
