#pragma once

#include <filesystem>
#include <string_view>

/// What precompiled headers need of a disk cache's folder, which they share with its entries.
namespace cupola::detail {

/// An empty one marks headers that cannot be precompiled.
constexpr std::string_view kHeaderSuffix = ".cupola-header";
/// The one that is being written.
constexpr std::string_view kIncomingHeader = "cupola-incoming-header";

/// What it holds is code that gets run, so others must not be able to add any. A failure is left
/// for the first write to report.
void make_cache_folder(const std::filesystem::path& folder);

/// Renames `incoming` to `file`, having made room for it within `limit`.
void admit_header(const std::filesystem::path& incoming, const std::filesystem::path& file,
                  std::size_t limit);

}  // namespace cupola::detail
