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
    std::vector<char*> words = pointers_to(command);
    words.push_back(nullptr);
    const std::vector<char*> environment = environment_with(settings);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, writer.number(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, writer.number(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    const int error =
        ::posix_spawn(&child, words[0], &actions, nullptr, words.data(), environment.data());
    posix_spawn_file_actions_destroy(&actions);
    if ((errno = error) != 0) fail_with_errno("run", command[0]);
  }
  ProgramResult result{};
  reader.read_into(result.output, SIZE_MAX);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  result.succeeded = status == 0;
  return result;
}

}  // namespace cupola::detail
