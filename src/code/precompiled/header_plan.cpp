#include "code/precompiled/header_plan.hpp"

#include <algorithm>
#include <set>

#include <cupola/code/program_cache.hpp>

#include "api/compilers.hpp"
#include "api/toolkit.hpp"
#include "code/cache/cache_folder.hpp"
#include "code/compile/source_text.hpp"
#include "code/precompiled/leading_directives.hpp"
#include "core/bytes.hpp"
#include "core/process.hpp"

namespace cupola::detail {
namespace {

constexpr std::string_view kMacroFlag = "--define-macro=";

/// Those that take NVRTC half a second or more. A precompiled header costs 100 MB and up.
bool is_heavy(const HeaderName& header) {
  constexpr std::string_view kLight[] = {"cuda/std/cstdint", "cuda/std/cstddef", "cuda/std/cfloat",
                                         "cuda/std/climits", "cuda/std/cassert", "cuda/std/limits"};
  constexpr std::string_view kFamilies[] = {"cub/",
                                            "thrust/",
                                            "cuda/",
                                            "cooperative_groups",
                                            "curand_kernel.h",
                                            "cuda_pipeline.h",
                                            "cuda_awbarrier.h"};
  constexpr std::string_view kStandIns[] = {"algorithm",  "array",       "bit",      "complex",
                                            "functional", "numeric",     "optional", "span",
                                            "tuple",      "type_traits", "utility"};
  const std::string_view name = header.name;
  return std::ranges::count(kStandIns, name) > 0 ||
         (std::ranges::count(kLight, name) == 0 &&
          std::ranges::any_of(kFamilies, [&](auto family) { return name.starts_with(family); }));
}

/// Whether one of the user's headers, with all that it includes, is large or includes a heavy one.
bool is_heavy(const HeaderScan& scan, std::size_t first) {
  constexpr std::size_t kHeavyBytes = 512 << 10;
  std::set<std::size_t> seen{first};
  std::vector<std::size_t> pending{first};
  std::size_t bytes = 0;
  while (!pending.empty()) {
    const UserHeader& header = scan.headers[pending.back()];
    pending.pop_back();
    if ((bytes += header.text.size()) > kHeavyBytes) return true;
    for (const HeaderName& name : directives_in(header.text).headers) {
      const auto own = header.includes.find(name);
      if (own == header.includes.end() && is_heavy(name)) return true;
      if (own != header.includes.end() && seen.insert(own->second).second)
        pending.push_back(own->second);
    }
  }
  return false;
}

/// Up to the last heavy header. The user's own that follow it are left out, since they get edited.
std::vector<LeadingDirective> heavy_run(std::string_view source, const HeaderScan& scan) {
  std::vector<LeadingDirective> all = leading_directives(source);
  std::size_t count = 0;
  bool has_heavy = false;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto& header = all[i].header;
    const auto own = header ? scan.includes.find(*header) : scan.includes.end();
    const bool is_own = own != scan.includes.end();
    has_heavy |= header && (is_own ? is_heavy(scan, own->second) : is_heavy(*header));
    const bool extends_the_run = count == i && count > 0 && header && !is_own;
    if (all[i].depth == 0 && (std::exchange(has_heavy, false) || extends_the_run)) count = i + 1;
  }
  all.resize(count);
  return all;
}

std::string text_of(const std::vector<LeadingDirective>& run) {
  std::string text;
  for (const LeadingDirective& directive : run) (text += directive.text) += '\n';
  return text;
}

/// Takes the macros that no header can notice out of the run and the flags, to be defined after it.
/// The variants of one kernel then share a precompiled header.
class MacroPostponer {
 public:
  MacroPostponer(std::vector<LeadingDirective>& run, std::vector<std::string>& flags,
                 const HeaderScan& scan)
      : run_(run), flags_(flags), scan_(scan), context_(text_of(run) + join(flags, "\n")) {}

  /// Returns their definitions.
  std::string postpone() {
    // Pasting can form a name that stands nowhere, and a header read first is not in the run.
    if (context_.find("--pre-include") != std::string::npos ||
        context_.find("##") != std::string::npos ||
        std::ranges::any_of(scan_.headers, [](auto& header) {
          return header.text.find("##") != std::string::npos;
        })) {
      return {};
    }
    std::string definitions;
    std::erase_if(flags_, [&](const std::string& flag) {
      if (!flag.starts_with(kMacroFlag) || flag.find_first_of("\n\r\\/,\"'") != flag.npos)
        return false;
      std::string definition = flag.substr(kMacroFlag.size());
      if (!is_unnoticed(definition)) return false;
      const std::size_t equals = definition.find('=');
      definitions +=
          "#define " +
          (equals == definition.npos ? definition + " 1" : definition.replace(equals, 1, " ")) +
          '\n';
      return true;
    });
    std::erase_if(run_, [&](const LeadingDirective& each) {
      if (each.keyword != "define" || each.depth > 0 ||
          !is_unnoticed(each.text.substr(each.text.find("define") + 6)))
        return false;
      (definitions += each.text) += '\n';
      return true;
    });
    return definitions;
  }

 private:
  bool is_unnoticed(std::string_view definition) const {
    const std::string name{take_word(definition)};
    // NVRTC's built-in header reads some, and the toolkit's paste their own together.
    const bool is_reserved =
        name.empty() || name == "NDEBUG" ||
        std::ranges::any_of(std::array{"_", "CU", "CCCL", "LIBCU", "THRUST", "NV"},
                            [&](const char* start) { return name.starts_with(start); });
    if (is_reserved ||
        find_word(context_, name, find_word(context_, name) + 1) != std::string::npos)
      return false;
    const auto notices = [&](std::string_view text) {
      return std::ranges::any_of(directives_in(text).headers, [&](const HeaderName& each) {
        return toolkit_header_mentions(each.name, name);
      });
    };
    return !notices(context_) && std::ranges::none_of(scan_.headers, [&](const UserHeader& header) {
      return find_word(without_comments(header.text), name) != std::string::npos ||
             notices(header.text);
    });
  }

  std::vector<LeadingDirective>& run_;
  std::vector<std::string>& flags_;
  const HeaderScan& scan_;
  const std::string context_;
};

std::optional<HeaderDestination> place_in_cache(const Compilation& compilation) {
  const auto* given = dynamic_cast<const FileStreamProgramCache*>(compilation.request.cache);
  const std::shared_ptr<FileStreamProgramCache> fallback = given ? nullptr : default_cache();
  const FileStreamProgramCache* cache = given ? given : fallback.get();
  if (!cache) return std::nullopt;
  return HeaderDestination{cache->folder(), cache->max_size_bytes().value_or(SIZE_MAX)};
}

Digest key_of_run(const NvrtcJob& making, const HeaderScan& scan) {
  ByteWriter key;
  key.put_text(CUPOLA_VERSION);
  key.put_text(toolkit().fingerprint);
  key.put_text(making.source);
  key.put_text(scan.record);
  for (const std::string& flag : making.flags) {
    if (flag != "--no-cache") key.put_text(flag);
  }
  // The file knows the user's headers by their paths, which may be relative.
  for (const UserHeader& header : scan.headers) key.put_text(header.path);
  if (!scan.headers.empty()) {
    std::error_code has_been_removed;
    key.put_text(std::filesystem::current_path(has_been_removed).native());
    key.put_text(std::filesystem::path{making.name}.parent_path().native());
  }
  return digest_of(key.bytes);
}

}  // namespace

std::optional<HeaderPlan> HeaderPlan::of(const Compilation& compilation, const HeaderScan& scan,
                                         const NvrtcJob& job) {
  std::vector<LeadingDirective> run = heavy_run(job.source, scan);
  if (run.empty() || !job.target || !compilation.request.uses_precompiled_headers ||
      compilation.options.debug.value_or(false) || touches_other_files(compilation.options) ||
      std::ranges::any_of(scan.headers, &UserHeader::was_cleaned) ||
      setting_is_on("CUPOLA_NO_PRECOMPILED_HEADERS") || toolkit().version < kPrecompilesHeaders) {
    return std::nullopt;
  }
  const std::size_t end = run.back().end;
  const std::string whole_run = text_of(run);
  Compilation headers_alone = compilation;
  headers_alone.source = whole_run;
  const HeaderScan inputs = scan_headers(headers_alone, ScanPurpose::CacheKey);
  std::optional<HeaderDestination> destination = place_in_cache(compilation);
  if (!inputs.is_complete || !destination) return std::nullopt;

  NvrtcJob making{.name = job.name, .headers = job.headers, .flags = job.flags};
  const std::string postponed = MacroPostponer{run, making.flags, inputs}.postpone();
  making.source = text_of(run) + "#pragma nv_hdrstop\n";
  destination->file /= to_hex(key_of_run(making, inputs)).append(kHeaderSuffix);
  for (const UserHeader& header : inputs.headers) {
    if (!header.is_in_memory) destination->inputs.emplace_back(header.path, digest_of(header.text));
  }

  NvrtcJob using_it = job;
  const auto line = std::ranges::count(std::string_view{job.source}.substr(0, end), '\n') + 1;
  using_it.source =
      fmt::format("{}{}#line {}\n{}", making.source, postponed, line, job.source.substr(end));
  using_it.flags = making.flags;
  using_it.flags.push_back("--use-pch=" + destination->file.native());
  return HeaderPlan{std::move(*destination), std::move(making), std::move(using_it)};
}

}  // namespace cupola::detail
