#include <algorithm>
#include <array>

#include "api/compilers.hpp"
#include "api/toolkit.hpp"
#include "code/compile/compilation.hpp"
#include "code/compile/header_scan.hpp"
#include "code/compile/nvvm_compile.hpp"
#include "core/bytes.hpp"
#include "core/hash.hpp"

namespace cupola::detail {

bool touches_other_files(const ProgramOptions& options) {
  const auto reads_options_file = [](const std::string& flag) {
    return flag.find("-optf") != flag.npos || flag.find("-options-file") != flag.npos;
  };
  const auto may_name_a_file = [&](const std::string& flag) {
    return reads_options_file(flag) || flag.find_first_of("/@") != flag.npos ||
           std::ranges::any_of(std::array{"pch", "time", "-isystem", "-include", "-Xcompiler",
                                          "-ccbin", "compiler-"},
                               [&](const char* part) { return flag.find(part) != flag.npos; });
  };
  return std::ranges::any_of(options.extra_flags, may_name_a_file) || options.pch.value_or(false) ||
         !options.create_pch.empty() || !options.use_pch.empty() || !options.time.empty() ||
         !options.fdevice_time_trace.empty() ||
         std::ranges::any_of(options.ptxas_options, reads_options_file);
}

std::optional<std::string> key_of(const Compilation& compilation,
                                  std::optional<std::string_view> extra) {
  const ProgramOptions& options = compilation.options;
  const bool is_cxx = compilation.source_type == SourceType::Cxx;
  const HeaderScan headers =
      is_cxx ? scan_headers(compilation, ScanPurpose::CacheKey) : HeaderScan{};
  if (!extra && (!headers.is_complete || touches_other_files(options))) return std::nullopt;

  ByteWriter key;
  key.bytes.reserve(512);
  // An entry holds the signatures that this version of Cupola read.
  key.put_text(CUPOLA_VERSION);
  key.put_text(toolkit().fingerprint);
  if (compilation.compiler == Compiler::Nvcc) key.put_text(nvcc_fingerprint());
  if (!is_cxx) key.put(std::filesystem::file_size(nvjitlink().path));
  const bool is_nvvm = compilation.source_type == SourceType::Nvvm;
  if (is_nvvm) {
    key.put_text(nvvm_fingerprint(options.use_libdevice.value_or(false)));
    key.put_count(options.extra_sources.size());
    for (const auto& [name, text] : options.extra_sources) {
      key.put_text(name);
      key.put(digest_of(text));
    }
  }
  key.put(compilation.source_type);
  key.put(compilation.request.target);
  key.put(compilation.uses_toolkit_headers());
  key.put(digest_of(compilation.source));
  key.put_text(compilation.epilogue);
  key.put(compilation.needs_types);
  key.put_text(options.name);
  key.put_text(headers.record);
  key.put(extra.has_value());
  key.put_text(extra.value_or(""));

  // The headers' contents stand in for their folders, so that moving those keeps the hits.
  const bool paths_matter = headers.uses_paths || options.debug.value_or(false) ||
                            (options.lineinfo.value_or(false) && !compilation.embeds_ptx);
  for (const std::string& flag : is_nvvm ? to_nvvm_flags(options) : to_flags(options)) {
    if (paths_matter || !flag.starts_with("--include-path=")) key.put_text(flag);
  }
  key.put_count(compilation.request.name_expressions.size());
  std::vector<std::string> names = compilation.request.name_expressions;
  std::ranges::sort(names);
  for (const std::string& name : names) key.put_text(name);

  // Two digests make the 32 bytes that stores written for cuda.core's keys expect.
  const Digest first = digest_of(key.bytes);
  key.put(first);
  const Digest second = digest_of(key.bytes);
  return std::string(first.begin(), first.end()).append(second.begin(), second.end());
}

}  // namespace cupola::detail
