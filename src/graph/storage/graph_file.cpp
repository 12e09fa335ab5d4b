// Saving and loading. The contents of memory pass through in pieces, and are never held whole.

#include <future>

#include <cupola/core/file.hpp>

#include "core/container.hpp"
#include "graph/export/index.hpp"
#include "graph/storage/data.hpp"
#include "graph/storage/layout.hpp"

namespace cupola {
namespace detail {
namespace {

constexpr ContainerFormat kGraphFormat{"GRPH", "graph file", 2, std::uint64_t{1} << 40};

/// The model points into `bytes`.
GraphModel decode_graph(std::string_view bytes, std::string_view what) {
  if (is_container(bytes, kExportFormat))
    fail<FormatError>("{} is an export, which is loaded from the path of a regular file", what);
  ByteReader reader = open_container(kGraphFormat, bytes, what);
  GraphModel model = reader.version() < 2 ? read_layout_of_version_1(reader) : read_layout(reader);
  reader.expect_end();
  if (const char* fault = fault_in(model)) reader.refuse(fault);
  return model;
}

void require_no_name(const std::string& name, const std::filesystem::path& path) {
  if (!name.empty() && name != "main")
    fail<ValueError>("{} holds one graph, and none named '{}'", path.native(), name);
}

std::map<std::string, GraphDefinition> load_export(const std::filesystem::path& path,
                                                   const LoadOptions& options, bool wants_all) {
  // In a new process, reading the code hides behind the start of CUDA.
  auto file = std::async(std::launch::async, [&] { return std::make_unique<ExportedFile>(path); });
  primary_context((options.device ? *options.device : Device::current()).id());
  return file.get()->load(options, wants_all);
}

class GraphWriter {
 public:
  GraphWriter(const GraphDefinition& definition, const SaveOptions& options)
      : model_(model_of(definition)) {
    if (!model_.obstacle_to_saving.empty())
      throw ValueError("the graph cannot be saved: " + model_.obstacle_to_saving);
    if (const char* fault = fault_in(model_))
      fail<ValueError>("the graph cannot be saved: {}", fault);
    if (options.self_contained && !model_.first_to_bind.empty()) {
      throw ValueError("the graph cannot travel alone: " + model_.first_to_bind +
                       " has to be bound when it is loaded");
    }
    choose_data(model_, options.contents);
    layout_ = write_layout(model_);
    payload_size_ = layout_.size();
    for_each_stored(model_, [&](const ModelData& data) { payload_size_ += data.size; });
  }

  std::size_t size() const { return kContainerHeaderSize + payload_size_; }

  /// Hands `write` the payload, and returns the header that belongs before it.
  std::string write_payload(const std::function<void(std::string_view)>& write) const {
    ContainerSealer sealer{kGraphFormat, payload_size_};
    const auto pass_on = [&](std::string_view piece) {
      sealer.add(piece);
      write(piece);
    };
    pass_on(layout_);
    write_data(model_, pass_on);
    return sealer.header();
  }

 private:
  GraphModel model_;
  std::string layout_;
  std::uint64_t payload_size_ = 0;
};

}  // namespace
}  // namespace detail

void GraphDefinition::serialize(SaveOptions options,
                                const std::function<char*(std::size_t)>& allocate) const {
  const detail::GraphWriter writer{*this, options};
  char* const start = allocate(writer.size());
  char* end = start + detail::kContainerHeaderSize;
  const std::string header =
      writer.write_payload([&](std::string_view piece) { end += piece.copy(end, piece.size()); });
  header.copy(start, header.size());
}

std::string GraphDefinition::serialize(SaveOptions options) const {
  std::string bytes;
  serialize(options, [&](std::size_t size) { return bytes.assign(size, '\0').data(); });
  return bytes;
}

void GraphDefinition::save(const std::filesystem::path& path, SaveOptions options) const {
  const detail::GraphWriter writer{*this, options};
  StagedFile file{path};
  const auto append = [&](std::string_view piece) { file.append(piece); };
  if (file.can_rewrite()) {
    append(std::string(detail::kContainerHeaderSize, '\0'));
    file.rewrite_start(writer.write_payload(append));
  } else {  // A pipe needs the checksum first, so memory is read twice.
    append(writer.write_payload([](std::string_view) {}));
    writer.write_payload(append);
  }
  file.commit();
}

GraphDefinition load_graph(const std::filesystem::path& path, const LoadOptions& options) {
  if (detail::ExportedFile::is_at(path))
    return detail::load_export(path, options, false).begin()->second;
  detail::require_no_name(options.name, path);
  const detail::MappedContainer file{detail::kGraphFormat, path};
  return build_from(detail::decode_graph(file.bytes(), path.native()), options);
}

std::map<std::string, GraphDefinition> load_graphs(const std::filesystem::path& path,
                                                   const LoadOptions& options) {
  if (detail::ExportedFile::is_at(path)) return detail::load_export(path, options, true);
  return {{"main", load_graph(path, options)}};
}

GraphDefinition deserialize_graph(std::string_view bytes, const LoadOptions& options) {
  return build_from(detail::decode_graph(bytes, "the serialized graph"), options);
}

std::string graph_file_to_dot(const std::filesystem::path& path, const std::string& name) {
  if (detail::ExportedFile::is_at(path)) return draw(detail::ExportedFile{path}.graph(name));
  detail::require_no_name(name, path);
  const detail::MappedContainer file{detail::kGraphFormat, path};
  return draw(detail::decode_graph(file.bytes(), path.native()));
}

std::string stored_graph_to_dot(std::string_view bytes) {
  return draw(detail::decode_graph(bytes, "the serialized graph"));
}

}  // namespace cupola
