#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/core/dtype.hpp>
#include <cupola/core/file.hpp>

namespace cupola {

/// An array as a kernel wants it: in C order and this machine's byte order.
struct NpyArray {
  DType dtype = DType::Unknown;
  std::vector<std::size_t> shape;
  std::string data;

  /// Throws `ValueError` if the shape's size overflows.
  static NpyArray zeros(DType dtype, std::vector<std::size_t> shape);

  /// The same values in another type. Throws `ValueError`, naming `what`, if one would change.
  NpyArray as(DType type, std::string_view what = "the array") const;
};

/// Reads NumPy's format, versions 1 to 3, in either element order and either byte order. Arrays
/// of records, text, dates or objects are refused by name, with `FormatError`.
NpyArray load_npy(const std::filesystem::path& path);
NpyArray parse_npy(std::string_view bytes, std::string_view what = "the array");

/// The format has no bfloat16 and no 8-bit floats, so those are written as float32.
void append_npy(StagedFile& file, const NpyArray& array);

}  // namespace cupola
