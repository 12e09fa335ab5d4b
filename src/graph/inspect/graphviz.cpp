#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>

#include <cupola/core/file.hpp>
#include <cupola/graph/picture.hpp>

#include "core/descriptor.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace {

/// Unlike a pipe, it cannot fill up while nobody is reading.
detail::Descriptor file_in_memory() {
  const int number = memfd_create("cupola-dot", MFD_CLOEXEC);
  if (number < 0) detail::fail_with_errno("create", "a file in memory");
  return {number, "Graphviz's output"};
}

std::string contents_of(const detail::Descriptor& file) {
  std::string bytes;
  ::lseek(file.number(), 0, SEEK_SET);
  file.read_into(bytes, SIZE_MAX);
  return bytes;
}

}  // namespace

std::string render_dot(std::string_view dot, const std::string& format) {
  const detail::Descriptor streams[] = {file_in_memory(), file_in_memory(), file_in_memory()};
  detail::write_all(streams[0].number(), dot, "Graphviz's input");
  ::lseek(streams[0].number(), 0, SEEK_SET);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; ++i) posix_spawn_file_actions_adddup2(&actions, streams[i].number(), i);
  std::string program = "dot";
  std::string flag = "-T" + format;
  char* const words[] = {program.data(), flag.data(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words[0], &actions, nullptr, words, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw UnavailableError("Graphviz's dot was not found: install graphviz, or write a .dot file");
  }

  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) detail::fail<Error>("Graphviz failed: {}", contents_of(streams[2]));
  return contents_of(streams[1]);
}

void save_picture(std::string_view dot, const std::filesystem::path& path) {
  const std::string extension = path.extension();
  if (extension == ".dot") return write_file(path, dot);
  if (extension != ".svg" && extension != ".png" && extension != ".pdf") {
    detail::fail<ValueError>("{}: a picture's name must end in .svg, .png, .pdf or .dot",
                             path.native());
  }
  write_file(path, render_dot(dot, extension.substr(1)));
}

}  // namespace cupola
