#include <cupola/graph/export.hpp>

#include <algorithm>
#include <functional>
#include <set>

#include <cupola/core/file.hpp>

#include "array/array_order.hpp"
#include "code/binary/binary_info.hpp"
#include "code/code_state.hpp"
#include "graph/export/bulk_data.hpp"
#include "graph/export/code_record.hpp"
#include "graph/export/index.hpp"
#include "graph/storage/data.hpp"
#include "graph/storage/layout.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace detail {
namespace {

/// These call `visit(address, is_surely_one)`. A word of an argument or a variable may be anything.
void for_each_word(std::string_view bytes, const auto& visit) {
  ByteReader words{bytes, "an argument"};
  for (std::size_t left = bytes.size() / sizeof(void*); left > 0; --left) {
    if (const auto word = words.get<std::uintptr_t>(); may_be_device_address(word))
      visit(word, false);
  }
}

void for_each_address(const ModelNode& node, const auto& visit) {
  for (const ModelOperand& operand : node.operands) {
    if (operand.kind == ModelOperand::Kind::Address && operand.offset != 0)
      visit(operand.offset, true);
  }
  for (std::string_view rest = node.arguments; !rest.empty();) {
    const auto size = ByteReader{rest, "a node"}.get<std::uint32_t>();
    for_each_word(rest.substr(sizeof size, size), visit);
    rest.remove_prefix(sizeof size + size);
  }
}

/// An address just past the end counts, since kernels take those as bounds.
bool is_within(const std::vector<AddressRange>& sorted, std::uintptr_t address) {
  const auto after = std::ranges::upper_bound(sorted, address, {}, &AddressRange::address);
  return after != sorted.begin() && address - after[-1].address <= after[-1].size;
}

std::string contents_of(const Buffer& memory, const Stream& stream) {
  std::string bytes(memory.size(), '\0');
  memory.copy_to(std::as_writable_bytes(std::span{bytes}), stream);
  return bytes;
}

class Exporter {
 public:
  explicit Exporter(const ExportOptions& options)
      : options_(options), ignored_(merged(options.ignored)) {
    index_.saved = merged(options.saved);
    index_.scratch = merged(options.scratch);
    index_.shared.graphs.emplace_back();
    for (const auto* ranges : {&index_.saved, &index_.scratch}) {
      if (!std::ranges::all_of(*ranges, lies_in_fixed_space))
        throw ValueError("the memory of an export must come from a FixedMemoryResource");
    }
  }

  void add(const std::string& name, const GraphDefinition& definition) {
    GraphModel model = model_of(definition, Addresses::Kept);
    const auto refuse = [&](std::string_view cause) {
      fail<ValueError>("the graph '{}' cannot be exported: {}", name, cause);
    };
    if (!model.first_to_bind.empty()) refuse(model.first_to_bind + " needs the host: leave it out");
    if (!model.obstacle_to_saving.empty()) refuse(model.obstacle_to_saving);
    std::optional<int>& device = index_.shared.device;
    if (!device) device = model.device;
    if (model.device && model.device != device) refuse("it is on a second device");

    const ContextScope scope{*primary_context(this->device().id())};
    for (const ModelGraph& graph : model.graphs) {
      for (const ModelNode& node : graph.nodes) {
        try {
          for_each_address(node, std::bind_front(&Exporter::check_address, this));
          if (node.type() == NodeType::Kernel) place_code(model.kernels[node.operands[0].index]);
        } catch (const ValueError& error) {
          refuse(fmt::format("node {} ({}) {}", &node - graph.nodes.data(), model.label_of(node),
                             error.what()));
        }
      }
    }
    model.modules = index_.shared.modules;
    if (const char* fault = fault_in(model)) refuse(fault);
    model.modules.clear();
    index_.graphs.emplace(name, std::move(model));
  }

  void write(const std::filesystem::path& path) {
    const Device gpu = device();
    index_.shared.device = gpu.id();
    index_.gpu_name = gpu.name();
    index_.multiprocessors = gpu.properties().multiprocessor_count();
    const ContextScope scope{*primary_context(gpu.id())};
    gpu.sync();
    store_modules(Stream{gpu});

    StagedFile file{path};
    if (!file.can_rewrite()) fail<ValueError>("{} is not a regular file", path.native());
    index_.digests.resize(count_pieces(index_.saved));
    file.append(encode_index(index_));
    index_.digests =
        download_pieces(gpu, index_.saved, [&](std::string_view piece) { file.append(piece); });
    file.rewrite_start(encode_index(index_));
    file.commit();
  }

 private:
  struct Source {
    /// One of the two.
    std::optional<ObjectCode> own;
    CUmodule foreign = nullptr;
    std::set<std::string> used{};
  };

  Device device() const {
    return index_.shared.device ? Device{*index_.shared.device} : Device::current();
  }

  void check_address(std::uintptr_t address, bool is_surely_one) const {
    if (is_within(index_.saved, address) || is_within(index_.scratch, address)) return;
    if (!is_surely_one && is_within(ignored_, address)) return;
    const PointerFacts facts = pointer_facts(address);
    if (!facts.is_known && !is_surely_one) return;
    if (!facts.is_known || facts.is_host)
      fail<ValueError>("uses host memory at {:#x}: keep that data on the device", address);
    fail<ValueError>(
        "uses the address {:#x}, outside the saved memory: make that memory an input, or "
        "allocate it with the rest (with PyTorch, as a tensor)",
        address);
  }

  void place_code(ModelKernel& kernel) {
    Source source{kernel.live->code()};
    if (!source.own) {
      const ContextPointer context = primary_context(device().id());
      driver().cuFuncGetModule(&source.foreign, state_of(*kernel.live).function_in(*context, 0));
    }
    auto known = std::ranges::find_if(sources_, [&](const Source& other) {
      return source.own ? other.own && other.own->identity() == source.own->identity()
                        : other.foreign == source.foreign;
    });
    if (known == sources_.end()) {
      if (source.own) {
        index_.shared.modules.push_back(*source.own);
      } else {
        const auto code = find_code(source.foreign, kernel.symbol, options_.code);
        index_.shared.modules.push_back(
            ObjectCode::from_bytes(recognise_code(*code).value_or(CodeType::Cubin), *code));
      }
      known = sources_.insert(sources_.end(), std::move(source));
    }
    known->used.insert(kernel.symbol);
    kernel.module = known - sources_.begin();
  }

  /// A library's module has thousands of kernels, whose signatures would slow the load.
  void store_modules(const Stream& stream) {
    for (std::uint32_t i = 0; i < sources_.size(); ++i) {
      CodeContents contents = state_of(index_.shared.modules[i]).completed();
      std::erase_if(contents.signatures,
                    [&](const Signature& each) { return !sources_[i].used.contains(each.symbol); });
      index_.shared.modules[i] = make_object_code(std::move(contents));
      store_changed_variables(i, stream);
    }
  }

  void store_changed_variables(std::uint32_t module, const Stream& stream) {
    const ObjectCode& fresh = index_.shared.modules[module];
    AddressFinder finder{index_.shared};
    for (const std::string& symbol : variable_names(fresh)) {
      const std::optional<Buffer> live = variable_of(sources_[module], symbol);
      if (!live) continue;
      const std::string contents = contents_of(*live, stream);
      if (contents == contents_of(fresh.global(symbol, device()), stream)) continue;
      const ModelVariable variable{{live->size(), true, {}, live}, module, symbol};
      try {
        for (const auto [offset, size] : finder.plain_pieces(variable)) {
          for_each_word(std::string_view{contents}.substr(offset, size),
                        std::bind_front(&Exporter::check_address, this));
        }
      } catch (const ValueError& error) {
        fail<ValueError>("the graph cannot be exported: the variable {} {}", symbol, error.what());
      }
      index_.shared.variables.push_back(variable);
    }
  }

  std::optional<Buffer> variable_of(const Source& source, const std::string& symbol) const {
    if (source.own) return find_variable(*source.own, symbol, device());
    CUdeviceptr address = 0;
    std::size_t size = 0;
    const auto& get = driver().cuModuleGetGlobal;
    const CUresult status = get.attempt(&address, &size, source.foreign, symbol.c_str());
    if (status == CUDA_ERROR_NOT_FOUND) return std::nullopt;
    get.check(status, symbol);
    return Buffer::borrow(address, size);
  }

  const ExportOptions& options_;
  std::vector<AddressRange> ignored_;
  ExportIndex index_;
  /// Where each of the index's modules is loaded now.
  std::vector<Source> sources_;
};

}  // namespace
}  // namespace detail

void export_graphs(const std::map<std::string, GraphDefinition>& graphs,
                   const std::filesystem::path& path, const ExportOptions& options) {
  if (graphs.empty()) throw ValueError("there is no graph to export");
  detail::Exporter exporter{options};
  for (const auto& [name, definition] : graphs) exporter.add(name, definition);
  exporter.write(path);
}

std::vector<std::uintptr_t> addresses_in(const GraphDefinition& definition) {
  std::set<std::uintptr_t> found;
  const detail::GraphModel model = model_of(definition, detail::Addresses::Kept);
  for (const detail::ModelGraph& graph : model.graphs) {
    for (const detail::ModelNode& node : graph.nodes)
      detail::for_each_address(node, [&](std::uintptr_t address, bool) { found.insert(address); });
  }
  return {found.begin(), found.end()};
}

}  // namespace cupola
