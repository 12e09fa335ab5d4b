// The stored form of an ObjectCode; docs/formats.md has its layout.

#include <fcntl.h>

#include <cupola/core/file.hpp>

#include "code/binary/binary_info.hpp"
#include "code/code_state.hpp"
#include "code/compile/source_text.hpp"
#include "code/signature/type_names.hpp"
#include "core/container.hpp"

namespace cupola {
namespace detail {
namespace {

constexpr ContainerFormat kCodeFormat{"CODE", "code file", 1, kLargestCode};

void write_parameter(ByteWriter& writer, const Parameter& parameter) {
  // What version 1 has no number for is stored as a struct, and known again by its name.
  using Kind = Parameter::Kind;
  const bool has_number = parameter.kind <= Kind::Struct && parameter.dtype <= DType::Complex128;
  writer.put(has_number || parameter.kind == Kind::Pointer ? parameter.kind : Kind::Struct);
  writer.put(has_number ? parameter.dtype : DType::Unknown);
  writer.put(parameter.offset);
  writer.put(parameter.size);
  writer.put_text(parameter.type_name);
}

Parameter read_parameter(ByteReader& reader) {
  // Launches trust these sizes, and a checksum is no proof of good faith.
  constexpr std::uint32_t kLargestBlock = 1 << 20;
  Parameter parameter{reader.get_enum(Parameter::Kind::Struct), reader.get_enum(DType::Complex128),
                      reader.get<std::uint32_t>(), reader.get<std::uint32_t>(),
                      std::string{reader.get_text()}};
  const std::uint32_t size = parameter.size;
  bool is_sound = parameter.offset < kLargestBlock && size < kLargestBlock;
  switch (size == 0 ? Parameter::Kind::Unknown : parameter.kind) {
    case Parameter::Kind::Integer: is_sound &= size <= 8 && std::has_single_bit(size); break;
    case Parameter::Kind::Scalar: is_sound &= size == size_of(parameter.dtype); break;
    case Parameter::Kind::Pointer: is_sound &= size == sizeof(void*); break;
    default: break;
  }
  if (!is_sound) reader.refuse("a parameter's size contradicts its type");
  if (size != 0) apply_type_name(parameter);
  return parameter;
}

/// Empty for a pipe, which can be read only once.
std::string start_of(const std::filesystem::path& path) {
  std::string start;
  std::error_code reported_when_read;
  if (is_regular_file(path, reported_when_read))
    Descriptor::open(path, O_RDONLY).read_into(start, 8);
  return start;
}

ObjectCode decode_code(std::string_view bytes, std::string_view what) {
  ByteReader reader = open_container(kCodeFormat, bytes, what);
  CodeContents contents = read_contents(reader);
  reader.expect_end();
  return make_object_code(std::move(contents));
}

}  // namespace

void write_contents(ByteWriter& writer, const CodeContents& contents) {
  writer.put(contents.type);
  writer.put(contents.may_have_variables);
  writer.put_text(contents.name);
  writer.put_text(contents.code);
  writer.put_count(contents.symbol_mapping.size());
  for (const auto& [expression, symbol] : contents.symbol_mapping) {
    writer.put_text(expression);
    writer.put_text(symbol);
  }
  writer.put_count(contents.signatures.size());
  for (const Signature& signature : contents.signatures) {
    writer.put_text(signature.symbol);
    writer.put_count(signature.parameters.size());
    for (const Parameter& parameter : signature.parameters) write_parameter(writer, parameter);
  }
}

CodeContents read_contents(ByteReader& reader) {
  constexpr std::size_t kSmallestItem = 16;
  CodeContents contents;
  contents.type = reader.get_enum(CodeType::Library);
  contents.may_have_variables = reader.get_flag();
  contents.name = reader.get_text();
  contents.code = reader.get_text();
  for (std::size_t left = reader.get_count(kSmallestItem); left > 0; --left) {
    const std::string_view expression = reader.get_text();
    contents.symbol_mapping.emplace(expression, reader.get_text());
  }
  contents.signatures.resize(reader.get_count(kSmallestItem));
  for (Signature& signature : contents.signatures) {
    signature.symbol = reader.get_text();
    signature.parameters.resize(reader.get_count(kSmallestItem));
    for (Parameter& parameter : signature.parameters) parameter = read_parameter(reader);
  }
  return contents;
}

}  // namespace detail

std::string ObjectCode::serialize() const {
  constexpr std::size_t kRoomForSignatures = 1024;
  const detail::CodeContents& contents = detail::state_of(*this).completed();
  detail::ByteWriter writer = detail::begin_container(contents.code.size() + kRoomForSignatures);
  write_contents(writer, contents);
  return seal_container(detail::kCodeFormat, std::move(writer));
}

ObjectCode ObjectCode::deserialize(std::string_view bytes) {
  return detail::decode_code(bytes, "the serialized code");
}

void ObjectCode::save(const std::filesystem::path& path) const { write_file(path, serialize()); }

ObjectCode ObjectCode::load(const std::filesystem::path& path) {
  const auto file = detail::Descriptor::open(path, O_RDONLY);
  return detail::decode_code(read_container(detail::kCodeFormat, file, path.native()),
                             path.native());
}

bool ObjectCode::is_compiled(const std::filesystem::path& path) {
  for (const char* extension : {".cupola", ".cubin", ".fatbin", ".ptx"}) {
    if (path.extension() == extension) return true;
  }
  const std::string start = detail::start_of(path);
  return detail::is_container(start) || detail::recognise_code(start);
}

ObjectCode ObjectCode::open(const std::filesystem::path& path) {
  if (path.extension() == ".cupola" || detail::is_container(detail::start_of(path)))
    return load(path);

  std::string code = read_file(path, detail::kLargestCode);
  if (path.extension() == ".ptx") code = detail::normalize_source(std::move(code), path.native());
  const auto type = detail::recognise_code(code);
  if (!type) {
    detail::fail<FormatError>("{} is not a Cupola code file, a cubin, a fatbin or PTX",
                              path.native());
  }
  return from_bytes(*type, std::move(code), {.name = path});
}

}  // namespace cupola
