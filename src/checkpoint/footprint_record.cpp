#include "checkpoint/footprint_record.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdio>
#include <fstream>

#include "core/failure.hpp"
#include "core/process.hpp"

namespace cupola::detail {
namespace {

std::filesystem::path private_folder(const std::string& path) {
  if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_with_errno("create", path);
  struct stat folder{};
  if (::lstat(path.c_str(), &folder) != 0 || !S_ISDIR(folder.st_mode) ||
      folder.st_uid != ::geteuid() || (folder.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail<StateError>("{} is not a folder that only you can write to: set CUPOLA_STATE_DIR to one",
                     path);
  }
  return path;
}

std::filesystem::path record_folder() {
  return private_folder(
      setting("CUPOLA_STATE_DIR").value_or(fmt::format("/tmp/cupola-{}", ::geteuid())));
}

/// That, and then the folder of the second copies, if there can be one.
std::vector<std::filesystem::path> all_record_folders() {
  std::vector folders{record_folder()};
  try {
    folders.push_back(private_folder(fmt::format("/dev/shm/cupola-{}", ::geteuid())));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first copy is enough.
  }
  return folders;
}

checkpoint::Footprint read_record(const std::filesystem::path& path) {
  std::ifstream file{path};
  checkpoint::Footprint footprint;
  try {
    for (std::string gpu; file >> gpu;) {
      if (!(file >> footprint[Uuid::parse(gpu)])) return {};
    }
  } catch (const ValueError&) {
    return {};
  }
  return footprint;
}

std::string record_name(const ProcessFacts& process) {
  return fmt::format("{}-{}.footprint", process.pid, process.start_time);
}

}  // namespace

FootprintRecord::FootprintRecord(const ProcessFacts& process)
    : file_(::open((record_folder() / record_name(process)).c_str(),
                   O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR),
            record_name(process)),
      name_(record_name(process)) {
  if (!file_) fail_with_errno("create", record_name(process));
  if (::flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail<StateError>("process {} is being suspended or resumed by another caller", process.pid);
  }
}

void FootprintRecord::write(const checkpoint::Footprint& footprint) const {
  std::string text;
  for (const auto& [gpu, bytes] : footprint) text += fmt::format("{} {}\n", gpu.str(), bytes);
  if (::ftruncate(file_.number(), 0) != 0) fail_with_errno("write", "the record of a footprint");
  write_all(file_.number(), text, "the record of a footprint");
  if (const auto folders = all_record_folders(); folders.size() > 1)
    std::ofstream{folders[1] / name_} << text;
}

checkpoint::Footprint FootprintRecord::read(const ProcessFacts& process) {
  for (const auto& folder : all_record_folders()) {
    if (auto footprint = read_record(folder / record_name(process)); !footprint.empty())
      return footprint;
  }
  return {};
}

void FootprintRecord::sweep() {
  for (const auto& folder : all_record_folders()) {
    for (const auto& entry : std::filesystem::directory_iterator{folder}) {
      const std::string name = entry.path().filename();
      if (!name.ends_with(".footprint")) continue;
      const auto process = ProcessFacts::of(std::atoi(name.c_str()));
      if (!process || record_name(*process) != name) ::unlink(entry.path().c_str());
    }
  }
}

}  // namespace cupola::detail
