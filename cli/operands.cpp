#include "operands.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "outputs.hpp"

namespace cupola::cli {

const char* const kOperandHelp =
    "An array or a number is one of:\n"
    "  2, -0.5, 1e-3, 0xff, true, null\n"
    "  in:X.npy                     an array that is read\n"
    "  inout:X.npy:RESULT.npy       one that is read, and saved afterwards\n"
    "  out:RESULT.npy:DTYPE:SHAPE   one that starts as zeros, such as out:y.npy:float32:32x32\n"
    "  out:RESULT.npy               the same, where a graph declares the type and the shape";

namespace {

template <class T, class... Format>
std::optional<T> parse_whole(std::string_view text, Format... format) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, format...);
  return error == std::errc{} && end == text.end() ? std::optional{value} : std::nullopt;
}

std::optional<Argument> parse_number(std::string_view text) {
  if (text == "true" || text == "false") return Argument{text == "true"};
  if (text == "null") return Argument{nullptr};
  if (text.starts_with('+')) text.remove_prefix(1);
  if (const auto value = parse_whole<std::int64_t>(text)) return Argument::any_integer(*value);
  const bool is_hex = text.starts_with("0x");
  if (const auto value =
          parse_whole<std::uint64_t>(text.substr(is_hex ? 2 : 0), is_hex ? 16 : 10)) {
    return Argument::any_unsigned(*value);
  }
  const auto value = parse_whole<double>(text);
  if (!value) return std::nullopt;
  const bool is_whole = text.find_first_not_of("-0123456789") == text.npos;
  return is_whole ? Argument::any_huge_integer(*value) : Argument::any_float(*value);
}

std::optional<std::vector<std::size_t>> parse_extents(std::string_view text) {
  std::vector<std::size_t> extents;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find_first_of("x,", start), text.size());
    const auto extent = parse_whole<std::size_t>(text.substr(start, end - start));
    if (!extent) return std::nullopt;
    extents.push_back(*extent);
    start = end + 1;
  }
  return extents;
}

/// Removes ":LAST" from the end of `text`. Paths may hold colons, so fields are taken from there.
std::optional<std::string_view> take_last_field(std::string_view& text) {
  const std::size_t colon = text.rfind(':');
  if (colon == text.npos) return std::nullopt;
  const std::string_view field = text.substr(colon + 1);
  text = text.substr(0, colon);
  return field;
}

}  // namespace

Operand::Operand(std::string_view text, const GraphInput* declared) : number_(parse_number(text)) {
  if (number_) return;
  const auto refuse = [text](std::string_view cause) {
    return ValueError(fmt::format("'{}' {}\n{}", text, cause, kOperandHelp));
  };
  std::string_view rest = text.substr(text.find(':') + 1);
  const bool has_shape = declared && declared->shape;
  if (text.starts_with("in:")) {
    array_ = load_npy(input_ = rest);
  } else if (has_shape && text.starts_with("out:") && rest.find(".npy:") == rest.npos) {
    array_ = NpyArray::zeros(declared->dtype, *declared->shape);
    output_ = rest;
  } else if (text.starts_with("inout:")) {
    const std::size_t suffix = rest.find(".npy:");
    const std::size_t colon = suffix == rest.npos ? rest.find(':') : suffix + 4;
    if (colon == rest.npos) throw refuse("names no file for the result");
    array_ = load_npy(input_ = rest.substr(0, colon));
    output_ = rest.substr(colon + 1);
  } else if (text.starts_with("out:")) {
    const auto shape_text = take_last_field(rest);
    const auto dtype_text = take_last_field(rest);
    if (!dtype_text) throw refuse("needs a type and a shape");
    const auto dtype = parse_dtype(*dtype_text);
    if (!dtype) throw refuse("has an unknown type; types are spelled as in NumPy, such as int32");
    const auto shape = parse_extents(*shape_text);
    if (!shape) throw refuse("has a shape that is not like 1024 or 32x32");
    array_ = NpyArray::zeros(*dtype, *shape);
    output_ = rest;
  } else {
    throw refuse("is neither a number nor an array");
  }
  if (has_shape && array_.shape != *declared->shape) {
    throw ValueError(fmt::format("'{}' has the fixed shape ({}), not ({})", declared->name,
                                 fmt::join(*declared->shape, ", "), fmt::join(array_.shape, ", ")));
  }
  if (has_shape && array_.dtype != declared->dtype) array_ = array_.as(declared->dtype, rest);
  if (text.starts_with("in:")) return;
  if (output_.empty()) throw refuse("names no file for the result");
  const StagedFile trial{output_};
}

void Operand::upload(const Stream& stream) {
  if (number_) return;
  if (!buffer_) buffer_.emplace(array_.data.size(), stream);
  buffer_->copy_from(std::as_bytes(std::span{array_.data}), stream);
}

Argument Operand::argument(bool wants_scalar) const {
  if (number_) return *number_;
  if (wants_scalar && array_.shape.empty() && output_.empty()) {
    return Argument::scalar(array_.dtype, array_.data.data());
  }
  return {*buffer_, array_.dtype};
}

Enqueue restorer_of(std::span<const Operand> operands, const Stream& stream) {
  std::vector<std::pair<Buffer, Buffer>> copies;
  for (const Operand& operand : operands) {
    if (operand.output_.empty() || operand.buffer_->size() == 0) continue;
    copies.emplace_back(*operand.buffer_, Buffer{operand.buffer_->size(), stream})
        .second.copy_from(*operand.buffer_, stream);
  }
  if (copies.empty()) return {};
  return [copies](const Stream& on) {
    for (const auto& [live, initial] : copies) live.copy_from(initial, on);
  };
}

void save_outputs(std::span<Operand> operands, const Stream& stream) {
  std::vector<StagedFile> files;
  for (Operand& operand : operands) {
    if (operand.output_.empty() || operand.output_ == "/dev/null") continue;
    operand.buffer_->copy_to(std::as_writable_bytes(std::span{operand.array_.data}), stream);
    append_npy(files.emplace_back(operand.output_), operand.array_);
  }
  for (StagedFile& file : files) file.commit();
}

void require_not_an_input(const std::string& output, std::span<const Operand> operands) {
  for (const Operand& operand : operands) require_other_file(output, operand.input_);
}

void require_distinct_outputs(std::span<const Operand> operands, const std::string& program) {
  std::set<std::filesystem::path> seen;
  for (const Operand& operand : operands) {
    if (operand.output_.empty() || operand.output_ == "/dev/null") continue;
    require_other_file(operand.output_, program);
    for (const Operand& other : operands) {
      // Naming one file twice in an "inout:" asks for it to be updated.
      if (&other != &operand) require_other_file(operand.output_, other.input_);
    }
    if (!seen.insert(weakly_canonical(std::filesystem::absolute(operand.output_))).second) {
      throw ValueError("two results would be saved to " + operand.output_);
    }
  }
}

Dim3 parse_dims(std::string_view text, std::string_view what) {
  auto extents = parse_extents(text).value_or(std::vector<std::size_t>{});
  const bool is_in_range =
      std::ranges::all_of(extents, [](auto n) { return n > 0 && n <= UINT32_MAX; });
  if (extents.empty() || extents.size() > 3 || !is_in_range) {
    throw ValueError(fmt::format(
        "{} takes up to three positive sizes, such as 256 or 16x16, not '{}'", what, text));
  }
  extents.resize(3, 1);
  return Dim3(extents[0], extents[1], extents[2]);
}

}  // namespace cupola::cli
