#include <cupola/code/program_cache.hpp>

#include "code/code_state.hpp"
#include "core/container.hpp"

namespace cupola {
namespace {

constexpr detail::ContainerFormat kCompiledFormat{"CMPL", "cached compile", 1,
                                                  detail::kLargestCode};

std::optional<ObjectCode> decode_compiled(std::string_view bytes) {
  try {
    detail::ByteReader reader = open_container(kCompiledFormat, bytes, "a cache entry");
    detail::CodeContents contents = read_contents(reader);
    std::string log{reader.get_text()};
    reader.expect_end();
    return make_object_code(std::move(contents), std::move(log));
  } catch (const FormatError&) {
    return std::nullopt;
  }
}

}  // namespace

std::shared_ptr<FileStreamProgramCache> default_cache() {
  try {
    return std::make_shared<FileStreamProgramCache>(FileStreamProgramCache::default_folder(),
                                                    ProgramCacheOptions{std::size_t{1} << 30});
  } catch (const UnavailableError&) {
    return nullptr;
  }
}

ProgramCache::~ProgramCache() = default;

void ProgramCache::store(std::string_view key, const ObjectCode& code) {
  detail::ByteWriter writer = detail::begin_container();
  write_contents(writer, detail::state_of(code).completed());
  writer.put_text(code.log());
  write(key, seal_container(kCompiledFormat, std::move(writer)));
}

std::optional<ObjectCode> ProgramCache::find(std::string_view key) {
  const auto bytes = read(key);
  return bytes ? decode_compiled(*bytes) : std::nullopt;
}

std::optional<std::string> ProgramCache::find_bytes(std::string_view key) {
  auto bytes = read(key);
  if (!bytes || !is_container(*bytes, kCompiledFormat)) return bytes;
  const auto code = decode_compiled(*bytes);
  if (!code) return std::nullopt;
  return std::string{code->code()};
}

}  // namespace cupola
