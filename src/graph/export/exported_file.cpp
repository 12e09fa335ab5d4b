#include <fcntl.h>

#include <future>

#include "code/code_state.hpp"
#include "graph/export/bulk_data.hpp"
#include "graph/export/index.hpp"
#include "graph/storage/data.hpp"
#include "memory/resources/fixed_addresses.hpp"

namespace cupola::detail {
namespace {

AddressRange widened(AddressRange range, std::size_t unit) {
  const std::uintptr_t start = range.address / unit * unit;
  return {start, (range.address + range.size + unit - 1) / unit * unit - start};
}

}  // namespace

bool ExportedFile::is_at(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (!is_regular_file(path, unreadable)) return false;
  std::string header;
  Descriptor::open(path, O_RDONLY).read_into(header, kContainerHeaderSize);
  return is_container(header, kExportFormat);
}

ExportedFile::ExportedFile(const std::filesystem::path& path)
    : path_(path),
      file_(Descriptor::open(path, O_RDONLY)),
      bytes_(read_leading_container(kExportFormat, file_, path_)),
      index_(decode_index(bytes_, path_)) {
  std::size_t declared = bytes_.size();
  for (const AddressRange& range : index_.saved) declared += range.size;
  require_declared_size(declared, file_.size().value_or(0), path_);
}

GraphModel& ExportedFile::graph(const std::string& name) {
  auto& graphs = index_.graphs;
  const auto found = name.empty() && graphs.size() == 1 ? graphs.begin() : graphs.find(name);
  if (found != graphs.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(graphs.size());
  for (const auto& entry : graphs) names.push_back(entry.first);
  fail<ValueError>("{} holds the graphs {}: name one of them", path_, join(names));
}

Owner ExportedFile::restore_memory(Device device) const {
  std::vector<AddressRange> parts = index_.saved;
  parts.insert(parts.end(), index_.scratch.begin(), index_.scratch.end());
  if (parts.empty()) return {};
  for (AddressRange& part : parts) part = widened(part, FixedAddresses::kGranule);
  parts = merged(std::move(parts));

  const std::uintptr_t start = parts.front().address;
  const AddressRange all = widened({start, parts.back().address + parts.back().size - start},
                                   FixedAddresses::kAlignment);
  const auto memory = FixedAddresses::reserve(device, all);
  if (!memory) {
    fail<StateError>(
        "{} needs the addresses from {:#x} to {:#x}, which are taken. A process can hold a file "
        "once: release the earlier graphs, or load all of the file's graphs in one call",
        path_, all.address, all.address + all.size);
  }
  for (const AddressRange& part : parts) memory->map(part);
  upload_pieces(device, index_.saved, index_.digests, file_, bytes_.size(), path_);
  return memory;
}

std::map<std::string, GraphDefinition> ExportedFile::load(const LoadOptions& options,
                                                          bool wants_all) {
  const GraphModel* only = wants_all ? nullptr : &graph(options.name);
  const Device device = options.device ? *options.device : Device::current();
  const std::uint32_t multiprocessors = device.properties().multiprocessor_count();
  if (device.name() != index_.gpu_name || multiprocessors != index_.multiprocessors) {
    fail<FormatError>(
        "{} was exported on another GPU model: {} with {} multiprocessors, not {} with {}. Export "
        "it again on this one",
        path_, index_.gpu_name, index_.multiprocessors, device.name(), multiprocessors);
  }
  safe_point();  // An earlier load may be waiting to be released.
  const ContextScope scope{*primary_context(device.id())};
  // Loading the code takes about as long as the memory, and needs none of it.
  auto code = std::async(std::launch::async, [&] {
    const ContextScope same{*primary_context(device.id())};
    restore_data(index_.shared, device);
    for (const auto& [name, model] : index_.graphs) {
      if (only && only != &model) continue;
      for (const ModelKernel& kernel : model.kernels) {
        state_of(model.modules[kernel.module].kernel(kernel.symbol))
            .function_in(*primary_context(device.id()), 0);
      }
    }
  });
  const Owner memory = restore_memory(device);
  code.get();

  std::map<std::string, GraphDefinition> graphs;
  for (auto& [name, model] : index_.graphs) {
    if (only && only != &model) continue;
    const GraphDefinition definition = build_from(std::move(model), options);
    state_of(definition).tree->kept.push_back(memory);
    graphs.emplace(name, definition);
  }
  return graphs;
}

}  // namespace cupola::detail
