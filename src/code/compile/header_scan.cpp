#include "code/compile/header_scan.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <map>
#include <mutex>
#include <set>

#include <cupola/core/file.hpp>

#include "api/toolkit.hpp"
#include "code/compile/directives.hpp"
#include "code/compile/source_text.hpp"
#include "core/bytes.hpp"
#include "core/hash.hpp"
#include "core/immortal.hpp"

namespace cupola::detail {
namespace {

namespace fs = std::filesystem;

bool is_header(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
}

/// What one of the toolkit's headers asks for, directly or not. The toolkit counts by its version,
/// but a file of the same name in the user's folders would be read in its place.
struct ToolkitReach {
  /// By their first component, so that one look rules out all of "cuda/...".
  std::map<std::string, std::set<std::string>> names;
  std::set<std::string> computed;
};

class ToolkitIndex {
 public:
  const ToolkitReach& reach_of(const std::string& name) {
    const std::lock_guard lock{mutex_};
    if (!reaches_.contains(name)) reaches_.emplace(name, explore(name));
    return reaches_.at(name);
  }

 private:
  ToolkitReach explore(const std::string& first) {
    ToolkitReach reach;
    std::set<fs::path> seen;
    std::vector<fs::path> pending;
    const auto follow = [&](const fs::path& path) {
      const bool exists = files_.contains(path.lexically_normal()) || is_header(path);
      if (exists && seen.insert(path.lexically_normal()).second) {
        pending.push_back(path.lexically_normal());
      }
      return exists;
    };
    for (const fs::path& folder : toolkit().include_folders) follow(folder / first);
    while (!pending.empty()) {
      const fs::path path = std::move(pending.back());
      pending.pop_back();
      if (!files_.contains(path)) files_[path] = directives_in(read_file(path, kLargestSource));
      const Directives& directives = files_[path];
      reach.computed.insert(directives.computed.begin(), directives.computed.end());
      for (const auto& [name, is_quoted] : directives.headers) {
        if (is_quoted && follow(path.parent_path() / name)) continue;
        if (!reach.names[name.substr(0, name.find('/'))].insert(name).second) continue;
        for (const fs::path& folder : toolkit().include_folders) follow(folder / name);
      }
    }
    return reach;
  }

  std::mutex mutex_;
  std::map<fs::path, Directives> files_;
  std::map<std::string, ToolkitReach> reaches_;
};

class Scanner {
 public:
  explicit Scanner(const Compilation& compilation) : compilation_(compilation) {}

  HeaderScan run() && {
    const ProgramOptions& options = compilation_.options;
    for (std::string_view macro : options.define_macro) {
      const std::string name{take_word(macro)};
      definitions_[name].insert(header_name_in(macro.substr(macro.starts_with('=') ? 1 : 0)));
    }
    for (const std::string& header : options.pre_include) look_for({header, true}, ".");
    take(directives_in(compilation_.source), folder_of(options.name));
    do {
      while (!unread_.empty()) {
        read(unread_.front());
        unread_.pop_front();
      }
      follow_computed();
    } while (!unread_.empty());

    for (const std::string& macro : users_computed_) {
      result_.is_complete &= definitions_.contains(macro);
    }
    result_.record = std::move(record_.bytes);
    return std::move(result_);
  }

 private:
  static std::string folder_of(const std::string& path) {
    const std::size_t slash = path.rfind('/');
    return slash == path.npos ? "." : path.substr(0, slash + 1);
  }

  void take(const Directives& directives, const std::string& folder) {
    result_.is_complete &= !directives.is_opaque;
    result_.uses_paths |= directives.uses_own_path;
    for (auto& [macro, header] : directives.definitions) definitions_[macro].insert(header);
    for (const std::string& macro : directives.computed) {
      computed_.emplace(macro, folder);
      users_computed_.insert(macro);
    }
    for (const HeaderName& header : directives.headers) look_for(header, folder);
  }

  void look_for(const HeaderName& header, const std::string& beside) {
    if (!sought_.emplace(header, header.is_quoted ? beside : "").second) return;
    const std::vector<std::string>& folders = compilation_.options.include_path;
    if (header.name.starts_with('/')) return try_path(header.name, header.name, 0);
    if (header.is_quoted) try_path(beside + '/' + header.name, header.name, 1);
    for (std::size_t i = 0; i < folders.size(); ++i) {
      try_path(folders[i] + '/' + header.name, header.name, 2 + i);
    }
    if (compilation_.uses_toolkit_headers() && (!folders.empty() || names_a_header_by_macro())) {
      look_behind(immortal<ToolkitIndex>().reach_of(header.name));
    }
  }

  bool names_a_header_by_macro() const {
    for (const auto& [macro, headers] : definitions_) {
      if (headers.rbegin()->has_value()) return true;
    }
    return false;
  }

  void look_behind(const ToolkitReach& reach) {
    for (const std::string& macro : reach.computed) computed_.emplace(macro, ".");
    for (const auto& [first, names] : reach.names) {
      const auto [known, is_new] = is_in_users_folders_.try_emplace(first, false);
      if (is_new) {
        for (const std::string& folder : compilation_.options.include_path) {
          known->second |= ::access((folder + '/' + first).c_str(), F_OK) == 0;
        }
      }
      if (!known->second) continue;
      for (const std::string& name : names) look_for({name, false}, "");
    }
  }

  void try_path(const std::string& path, std::string_view name, std::size_t place) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) return;
    if (!S_ISREG(status.st_mode)) {
      result_.is_complete = false;  // Reading a pipe would take its text from the compiler.
      return;
    }
    // Its folder matters too: that is where its own quoted includes are sought.
    struct stat folder{};
    ::stat(folder_of(path).c_str(), &folder);
    const auto [file, is_new] =
        files_.try_emplace({status.st_dev, status.st_ino, folder.st_ino}, files_.size());
    record_.put_count(sought_.size());
    record_.put_text(name);
    record_.put_count(place);
    record_.put_count(file->second);
    if (is_new) unread_.push_back(path);
  }

  void read(const std::string& path) {
    try {
      const std::string text = read_file(path, kLargestSource);
      record_.put(digest_of(text));
      take(directives_in(text), folder_of(path));
    } catch (const Error&) {
      result_.is_complete = false;
    }
  }

  /// `#include MACRO` can be followed if every definition of the macro is a header's name.
  void follow_computed() {
    for (const auto& [macro, folder] : std::set{computed_}) {
      const auto definitions = definitions_.find(macro);
      if (definitions == definitions_.end()) continue;
      for (const std::optional<HeaderName>& header : definitions->second) {
        if (header) look_for(*header, folder);
        result_.is_complete &= header.has_value();
      }
    }
  }

  const Compilation& compilation_;
  HeaderScan result_;
  ByteWriter record_;
  std::deque<std::string> unread_;
  std::set<std::pair<HeaderName, std::string>> sought_;
  std::map<std::tuple<dev_t, ino_t, ino_t>, std::size_t> files_;
  std::map<std::string, std::set<std::optional<HeaderName>>> definitions_;
  std::set<std::pair<std::string, std::string>> computed_;
  std::set<std::string> users_computed_;
  std::map<std::string, bool> is_in_users_folders_;
};

}  // namespace

HeaderScan scan_headers(const Compilation& compilation) { return Scanner{compilation}.run(); }

}  // namespace cupola::detail
