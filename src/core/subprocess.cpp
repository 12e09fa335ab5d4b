#include "core/subprocess.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "core/failure.hpp"

namespace cupola::detail {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  return pointers;
}

std::vector<char*> environment_with(const std::vector<std::string>& settings) {
  std::vector<char*> environment = pointers_to(settings);
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry;
    const auto replaces_it = [name = text.substr(0, text.find('=') + 1)](const std::string& each) {
      return each.starts_with(name);
    };
    if (std::ranges::none_of(settings, replaces_it)) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  return environment;
}

/// `descriptors` pairs each of the child's with one of this process's, or with -1 for /dev/null.
pid_t spawn(const std::vector<std::string>& command, const std::vector<std::string>& settings,
            std::initializer_list<std::pair<int, int>> descriptors, short flags) {
  std::vector<char*> words = pointers_to(command);
  words.push_back(nullptr);
  const std::vector<char*> environment = environment_with(settings);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [theirs, ours] : descriptors) {
    ours < 0 ? posix_spawn_file_actions_addopen(&actions, theirs, "/dev/null", O_RDWR, 0)
             : posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, flags);
  pid_t child = 0;
  const int error =
      ::posix_spawn(&child, words[0], &actions, &attributes, words.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if ((errno = error) != 0) fail_with_errno("run", command[0]);
  return child;
}

}  // namespace

ScratchFolder::ScratchFolder() {
  std::error_code unusable;
  const std::filesystem::path parent = std::filesystem::temp_directory_path(unusable);
  std::string name = absolute((unusable ? "/tmp" : parent) / "cupola-XXXXXX");
  if (!::mkdtemp(name.data())) fail_with_errno("make", name);
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

ProgramResult run_program(const std::vector<std::string>& command,
                          const std::vector<std::string>& settings) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) fail_with_errno("run", command[0]);
  const Descriptor reader{ends[0], command[0]};
  pid_t child = 0;
  {
    const Descriptor writer{ends[1], command[0]};
    child = spawn(
        command, settings,
        {{STDOUT_FILENO, writer.number()}, {STDERR_FILENO, writer.number()}, {STDIN_FILENO, -1}},
        0);
  }
  ProgramResult result{};
  reader.read_into(result.output, SIZE_MAX);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  result.succeeded = status == 0;
  return result;
}

pid_t start_service(const std::vector<std::string>& command,
                    const std::vector<std::string>& settings, int socket, int as) {
  return spawn(command, settings,
               {{as, socket}, {STDIN_FILENO, -1}, {STDOUT_FILENO, -1}, {STDERR_FILENO, -1}},
               POSIX_SPAWN_SETSID);
}

}  // namespace cupola::detail
