#include "code/workers/nvrtc_job.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "core/bytes.hpp"

namespace cupola::detail {
namespace {

void put_texts(ByteWriter& writer, const std::vector<std::string>& texts) {
  writer.put_count(texts.size());
  for (const std::string& text : texts) writer.put_text(text);
}

std::vector<std::string> get_texts(ByteReader& reader) {
  std::vector<std::string> texts(reader.get_count(8));
  for (std::string& text : texts) text = reader.get_text();
  return texts;
}

template <class Transfer, class Byte>
bool transfer_all(Transfer transfer, int socket, Byte* bytes, std::size_t size) {
  while (size > 0) {
    const ssize_t count = transfer(socket, bytes, size, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes += count;
    size -= count;
  }
  return true;
}

}  // namespace

std::string encode(const WorkerRequest& request) {
  ByteWriter writer;
  const NvrtcJob& job = request.job;
  writer.put_text(request.working_folder.native());
  writer.put_text(job.source);
  writer.put_text(job.name);
  writer.put_count(job.headers.size());
  for (const auto& [name, text] : job.headers) put_texts(writer, {name, text});
  put_texts(writer, job.expressions);
  put_texts(writer, job.flags);
  writer.put(job.target.has_value());
  if (job.target) writer.put(*job.target);
  writer.put(request.is_detached);
  writer.put(request.destination.has_value());
  if (const auto& destination = request.destination) {
    writer.put_text(destination->file.native());
    writer.put(destination->size_limit);
    writer.put_count(destination->inputs.size());
    for (const auto& [path, digest] : destination->inputs) {
      writer.put_text(path);
      writer.put(digest);
    }
  }
  return std::move(writer.bytes);
}

WorkerRequest decode_request(std::string_view bytes) {
  ByteReader reader{bytes, "a request to a compile worker"};
  WorkerRequest request;
  NvrtcJob& job = request.job;
  request.working_folder = reader.get_text();
  job.source = reader.get_text();
  job.name = reader.get_text();
  for (std::size_t left = reader.get_count(8); left > 0; --left) {
    std::vector<std::string> header = get_texts(reader);
    job.headers.emplace(std::move(header.at(0)), std::move(header.at(1)));
  }
  job.expressions = get_texts(reader);
  job.flags = get_texts(reader);
  if (reader.get_flag()) job.target = reader.get_enum(CodeType::LtoIr);
  request.is_detached = reader.get_flag();
  if (reader.get_flag()) {
    HeaderDestination& destination =
        request.destination.emplace(HeaderDestination{reader.get_text()});
    destination.size_limit = reader.get<std::size_t>();
    destination.inputs.resize(reader.get_count(8));
    for (auto& [path, digest] : destination.inputs) {
      path = reader.get_text();
      digest = reader.get<Digest>();
    }
  }
  return request;
}

std::string encode(const NvrtcResult& result) {
  ByteWriter writer;
  writer.put(result.status);
  writer.put_text(result.output.code);
  writer.put_text(result.output.ptx);
  writer.put_text(result.output.log);
  put_texts(writer, result.output.symbols);
  return std::move(writer.bytes);
}

NvrtcResult decode_result(std::string_view bytes) {
  ByteReader reader{bytes, "a compile worker's answer"};
  NvrtcResult result{reader.get<int>()};
  result.output.code = reader.get_text();
  result.output.ptx = reader.get_text();
  result.output.log = reader.get_text();
  result.output.symbols = get_texts(reader);
  return result;
}

bool send_message(int socket, std::string_view message) {
  const std::uint64_t size = message.size();
  return transfer_all(::send, socket, reinterpret_cast<const char*>(&size), sizeof size) &&
         transfer_all(::send, socket, message.data(), size);
}

std::optional<std::string> receive_message(int socket) {
  std::uint64_t size = 0;
  if (!transfer_all(::recv, socket, reinterpret_cast<char*>(&size), sizeof size))
    return std::nullopt;
  std::string message(size, '\0');
  return transfer_all(::recv, socket, message.data(), size) ? std::optional{std::move(message)}
                                                            : std::nullopt;
}

}  // namespace cupola::detail
