#include "code/compile/header_scan.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include <cupola/core/file.hpp>

#include "api/toolkit.hpp"
#include "code/compile/directives.hpp"
#include "code/compile/source_text.hpp"
#include "core/bytes.hpp"
#include "core/hash.hpp"
#include "core/immortal.hpp"
#include "core/process.hpp"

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
  std::set<fs::path> files;
};

class ToolkitIndex {
 public:
  const ToolkitReach& reach_of(const std::string& name) {
    const std::lock_guard lock{mutex_};
    if (!reaches_.contains(name)) reaches_.emplace(name, explore(name));
    return reaches_.at(name);
  }

  bool mentions(const std::string& header, const std::string& word) {
    const ToolkitReach& reach = reach_of(header);
    const std::lock_guard lock{mutex_};
    const auto [known, is_new] = mentions_.try_emplace({header, word}, true);
    if (is_new) {
      known->second = std::ranges::any_of(reach.files, [&](const fs::path& path) {
        const std::string text = read_file(path, kLargestSource);
        return find_word(text, word) != text.npos &&
               find_word(without_comments(text), word) != text.npos;
      });
    }
    return known->second;
  }

 private:
  ToolkitReach explore(const std::string& first) {
    ToolkitReach reach;
    std::vector<fs::path> pending;
    const auto follow = [&](const fs::path& path) {
      const bool exists = files_.contains(path.lexically_normal()) || is_header(path);
      if (exists && reach.files.insert(path.lexically_normal()).second) {
        pending.push_back(path.lexically_normal());
      }
      return exists;
    };
    follow(toolkit().stand_in_folder / first);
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
        follow(toolkit().stand_in_folder / name);
        for (const fs::path& folder : toolkit().include_folders) follow(folder / name);
      }
    }
    return reach;
  }

  std::mutex mutex_;
  std::map<fs::path, Directives> files_;
  std::map<std::string, ToolkitReach> reaches_;
  std::map<std::pair<std::string, std::string>, bool> mentions_;
};

class Scanner {
 public:
  Scanner(const Compilation& compilation, ScanPurpose purpose)
      : compilation_(compilation),
        is_for_key_(purpose == ScanPurpose::CacheKey),
        folders_(compilation.options.include_path) {
    if (is_for_key_ && compilation.compiler == Compiler::Nvcc) add_system_folders();
  }

  HeaderScan run() && {
    const ProgramOptions& options = compilation_.options;
    for (std::string_view macro : options.define_macro) {
      const std::string name{take_word(macro)};
      definitions_[name].insert(header_name_in(macro.substr(macro.starts_with('=') ? 1 : 0)));
    }
    for (const auto& [name, text] : options.headers) {
      record_.put_text(name);
      unread_.push_back(result_.headers.size());
      result_.headers.push_back({.path = name, .text = text, .is_in_memory = true});
    }
    for (const std::string& header : options.pre_include) look_for_indirect({header, true}, ".");
    const bool looks_beside = !options.no_source_include.value_or(false);
    result_.includes =
        take(directives_in(compilation_.source), looks_beside ? folder_of(options.name) : "");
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

  void add_system_folders() {
    for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
      std::istringstream list{setting(variable).value_or("")};
      for (std::string folder; std::getline(list, folder, ':');) {
        folders_.push_back(folder.empty() ? "." : folder);
      }
    }
    folders_.insert(folders_.end(), {".", "/usr/local/include", "/usr/include"});
  }

  Includes take(const Directives& directives, const std::string& folder) {
    result_.is_complete &= !directives.is_opaque;
    result_.uses_paths |= directives.uses_own_path;
    for (auto& [macro, header] : directives.definitions) definitions_[macro].insert(header);
    for (const std::string& macro : directives.computed) {
      computed_.emplace(macro, folder);
      users_computed_.insert(macro);
    }
    Includes includes;
    for (const HeaderName& header : directives.headers) {
      if (const auto index = look_for(header, folder)) includes.emplace(header, *index);
    }
    return includes;
  }

  void look_for_indirect(const HeaderName& header, const std::string& beside) {
    if (const auto index = look_for(header, beside)) {
      result_.indirect_includes.emplace(header.name, *index);
    }
  }

  /// Returns the one that the compiler will take, if that is the user's.
  std::optional<std::size_t> look_for(const HeaderName& header, const std::string& beside) {
    const option::Files& in_memory = compilation_.options.headers;
    if (const auto given = in_memory.find(header.name); given != in_memory.end()) {
      return std::distance(in_memory.begin(), given);
    }
    const auto [entry, is_new] = sought_.try_emplace({header, header.is_quoted ? beside : ""});
    std::optional<std::size_t>& first = entry->second;
    if (!is_new) return first;
    const auto consider = [&](const std::string& path, std::size_t place) {
      const auto index = try_path(path, header.name, place);
      if (!first) first = index;
    };
    if (header.name.starts_with('/')) {
      consider(header.name, 0);
      return first;
    }
    if (header.is_quoted && !beside.empty()) consider(beside + '/' + header.name, 1);
    for (std::size_t i = 0; i < folders_.size(); ++i) {
      if (!is_for_key_ && is_toolkit_folder(folders_[i])) {
        if (is_header(folders_[i] + '/' + header.name)) break;
      } else {
        consider(folders_[i] + '/' + header.name, 2 + i);
      }
    }
    const bool could_be_hidden =
        !compilation_.options.include_path.empty() || names_a_header_by_macro();
    if (is_for_key_ && compilation_.uses_toolkit_headers() && could_be_hidden) {
      look_behind(immortal<ToolkitIndex>().reach_of(header.name));
    }
    return first;
  }

  /// Programs often name those themselves, and they are large and clean.
  static bool is_toolkit_folder(const std::string& folder) {
    return std::ranges::any_of(toolkit().include_folders, [&](const fs::path& own) {
      std::error_code absent;
      return equivalent(own, folder, absent);
    });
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

  std::optional<std::size_t> try_path(const std::string& path, std::string_view name,
                                      std::size_t place) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) return std::nullopt;
    if (!S_ISREG(status.st_mode)) {
      result_.is_complete = false;  // Reading a pipe would take its text from the compiler.
      return std::nullopt;
    }
    // Its folder matters too: that is where its own quoted includes are sought.
    struct stat folder{};
    ::stat(folder_of(path).c_str(), &folder);
    const auto [file, is_new] =
        files_.try_emplace({status.st_dev, status.st_ino, folder.st_ino}, result_.headers.size());
    record_.put_count(sought_.size());
    record_.put_text(name);
    record_.put_count(place);
    record_.put_count(file->second);
    if (is_new) {
      unread_.push_back(file->second);
      result_.headers.push_back({fs::canonical(folder_of(path)) / fs::path{path}.filename()});
    }
    return file->second;
  }

  void load(UserHeader& header) {
    try {
      const std::string bytes = read_file(header.path, kLargestSource);
      header.text = normalize_source(bytes, header.path);
      header.was_cleaned = header.text != bytes;
    } catch (const Error& error) {
      // It may lie behind a condition that is false, so the compiler decides whether that matters.
      header.text = fmt::format("#error {}\n", in_quotes(error.what()));
      header.was_cleaned = true;
      result_.is_complete = false;
    }
  }

  void read(std::size_t index) {
    if (!result_.headers[index].is_in_memory) load(result_.headers[index]);
    const UserHeader& header = result_.headers[index];
    record_.put(digest_of(header.text));
    Includes includes = take(directives_in(header.text), folder_of(header.path));
    result_.headers[index].includes = std::move(includes);  // The list has grown meanwhile.
  }

  /// `#include MACRO` can be followed if every definition of the macro is a header's name.
  void follow_computed() {
    for (const auto& [macro, folder] : std::set{computed_}) {
      const auto definitions = definitions_.find(macro);
      if (definitions == definitions_.end()) continue;
      for (const std::optional<HeaderName>& header : definitions->second) {
        if (header) look_for_indirect(*header, folder);
        result_.is_complete &= header.has_value();
      }
    }
  }

  const Compilation& compilation_;
  const bool is_for_key_;
  std::vector<std::string> folders_;
  HeaderScan result_;
  ByteWriter record_;
  std::deque<std::size_t> unread_;
  std::map<std::pair<HeaderName, std::string>, std::optional<std::size_t>> sought_;
  std::map<std::tuple<dev_t, ino_t, ino_t>, std::size_t> files_;
  std::map<std::string, std::set<std::optional<HeaderName>>> definitions_;
  std::set<std::pair<std::string, std::string>> computed_;
  std::set<std::string> users_computed_;
  std::map<std::string, bool> is_in_users_folders_;
};

}  // namespace

HeaderScan scan_headers(const Compilation& compilation, ScanPurpose purpose) {
  return Scanner{compilation, purpose}.run();
}

bool toolkit_header_mentions(const std::string& header, const std::string& word) {
  return immortal<ToolkitIndex>().mentions(header, word);
}

std::string users_code(const Compilation& compilation, const HeaderScan& scan) {
  std::string code = without_comments(compilation.source);
  for (const UserHeader& header : scan.headers) (code += '\n') += without_comments(header.text);
  return code;
}

}  // namespace cupola::detail
