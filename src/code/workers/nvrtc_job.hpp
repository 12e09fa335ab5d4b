#pragma once

#include <filesystem>

#include "code/compile/passes.hpp"
#include "core/hash.hpp"

namespace cupola::detail {

/// One call of NVRTC, in a form that can be sent to a worker.
struct NvrtcJob {
  std::string source;
  std::string name;
  option::Files headers{};
  std::vector<std::string> expressions{};
  std::vector<std::string> flags{};
  /// With none, only the symbols of `expressions` are wanted.
  std::optional<CodeType> target{};
};

struct NvrtcResult {
  /// An `nvrtcResult`.
  int status = 0;
  PassOutput output{};
};

NvrtcResult run_here(const NvrtcJob& job);

/// Where a precompiled header is to go.
struct HeaderDestination {
  std::filesystem::path file;
  /// Of the cache whose folder that is.
  std::size_t size_limit = 0;
  /// The user's headers as they were keyed. If one has changed by the end, the result is dropped.
  std::vector<std::pair<std::string, Digest>> inputs{};
};

struct WorkerRequest {
  std::filesystem::path working_folder;
  NvrtcJob job;
  /// If set, the job's source is to be precompiled.
  std::optional<HeaderDestination> destination{};
  /// Whether nobody waits for the result, so that the worker may outlive its parent to finish.
  bool is_detached = false;
};

// Both ends are one build of the library, so the messages have no version.
std::string encode(const WorkerRequest& request);
WorkerRequest decode_request(std::string_view bytes);
std::string encode(const NvrtcResult& result);
NvrtcResult decode_result(std::string_view bytes);

/// False, and empty, once the other end has gone.
bool send_message(int socket, std::string_view message);
std::optional<std::string> receive_message(int socket);

}  // namespace cupola::detail
