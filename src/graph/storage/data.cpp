#include "graph/storage/data.hpp"

#include <algorithm>

#include <cupola/memory/legacy_pinned_memory_resource.hpp>

#include "code/code_state.hpp"

namespace cupola::detail {
namespace {

using Place = ModelRegion::Place;

constexpr std::size_t kDataPieceBytes = 16 << 20;

std::vector<ByteRange> outside(const std::vector<ByteRange>& addresses, std::size_t size) {
  std::vector<ByteRange> pieces;
  std::size_t start = 0;
  for (const ByteRange& address : addresses) {
    if (address.offset >= size) break;
    if (address.offset > start) pieces.push_back({start, address.offset - start});
    start = std::max(start, address.offset + address.size);
  }
  if (start < size) pieces.push_back({start, size - start});
  return pieces;
}

void list_variables(GraphModel& model, std::uint32_t module) {
  const ObjectCode& code = model.modules[module];
  for (const std::string& symbol : variable_names(code)) {
    if (const auto memory = find_variable(code, symbol, Device{*model.device}))
      model.variables.push_back({{.size = memory->size(), .live = memory}, module, symbol});
  }
}

Buffer allocate_region(const ModelRegion& region, const Stream& stream) {
  const std::size_t size = std::max<std::size_t>(region.offset + region.size, 1);
  const Buffer whole = region.place == Place::Host
                           ? std::make_shared<LegacyPinnedMemoryResource>()->allocate(size, stream)
                           : Buffer{size, stream};
  return size == region.size ? whole : whole.slice(region.offset, region.size);
}

void upload_data(const Buffer& memory, std::string_view contents, ByteRange range,
                 const Stream& stream) {
  for (std::size_t done = 0; done < range.size; done += kDataPieceBytes) {
    const std::size_t size = std::min(kDataPieceBytes, range.size - done);
    memory.slice(range.offset + done, size)
        .copy_from(std::as_bytes(std::span{contents}).subspan(range.offset + done, size), stream);
  }
}

}  // namespace

std::vector<ByteRange> AddressFinder::plain_pieces(const ModelVariable& variable) {
  const auto [known, is_new] = modules_.try_emplace(variable.module);
  if (is_new) {
    auto variables = variables_in(model_.modules[variable.module].code());
    for (CodeVariable& each : variables.value_or(std::vector<CodeVariable>{}))
      known->second[each.symbol] = std::move(each.addresses);
  }
  return outside(known->second[variable.symbol], variable.size);
}

std::vector<std::string> variable_names(const ObjectCode& code) {
  std::vector<std::string> names;
  if (!state_of(code).completed().may_have_variables) return names;
  const auto variables = variables_in(code.code());
  if (!variables) {
    fail<ValueError>(
        "the graph cannot be saved: the variables of {} cannot be listed. Load that code as a "
        "cubin or as PTX",
        state_of(code).label());
  }
  for (const CodeVariable& variable : *variables) names.push_back(variable.symbol);
  return names;
}

std::optional<Buffer> find_variable(const ObjectCode& code, const std::string& symbol,
                                    Device device) {
  try {
    return code.global(symbol, device);
  } catch (const Error& error) {
    if (error.code() != CUDA_ERROR_NOT_FOUND) throw;
    return std::nullopt;
  }
}

void place_regions(GraphModel& model, const BuffersByAddress& buffers) {
  std::map<std::uintptr_t, std::uint32_t> starts;
  for (auto next = buffers.begin(); next != buffers.end();) {
    const std::uintptr_t start = next->first;
    std::uintptr_t end = start;
    const auto parts = std::make_shared<std::vector<Buffer>>();
    // Slices that only touch stay together too: a kernel may take one for the end of the other.
    const auto belongs = [&](const Buffer& buffer) {
      return parts->empty() || buffer.handle() < end ||
             (buffer.handle() == end &&
              &state_of(buffer).root() == &state_of(parts->back()).root());
    };
    for (; next != buffers.end() && belongs(next->second); ++next) {
      parts->push_back(next->second);
      end = std::max(end, next->first + next->second.size());
    }
    const Buffer live = Buffer::borrow(start, end - start, parts);
    for (const Buffer& part : *parts) {
      if (state_of(part).is_parked) state_of(live).is_parked = state_of(part).is_parked;
    }
    const PointerFacts facts = pointer_facts(start);
    starts.emplace(start, model.regions.size());
    model.regions.push_back({{.size = end - start, .live = live},
                             facts.is_known && facts.is_host ? Place::Host : Place::Device,
                             0,
                             start % kKeptAlignment});
  }
  for (ModelGraph& graph : model.graphs) {
    for (ModelNode& node : graph.nodes) {
      for (ModelOperand& operand : node.operands) {
        if (operand.kind != ModelOperand::Kind::Region) continue;
        const auto& [start, region] = *std::prev(starts.upper_bound(operand.offset));
        operand.index = region;
        operand.offset -= start;
      }
    }
  }
}

void choose_data(GraphModel& model, bool with_contents) {
  for (std::uint32_t module = 0; module < model.modules.size(); ++module)
    list_variables(model, module);
  std::map<std::uintptr_t, std::uint32_t> variables;
  for (std::uint32_t i = 0; i < model.variables.size(); ++i) {
    model.variables[i].is_stored = with_contents;
    variables[model.variables[i].live->handle()] = i;
  }
  for (ModelRegion& region : model.regions) {
    const std::uintptr_t start = region.live->handle();
    if (const auto after = variables.upper_bound(start); after != variables.begin()) {
      const auto& [address, index] = *std::prev(after);
      if (start + region.size <= address + model.variables[index].size) {
        region.place = Place::Variable;
        region.variable = index;
        region.offset = start - address;
        continue;
      }
    }
    region.is_stored = with_contents && region.size > 0;
    if (region.is_stored) state_of(*region.live).resident_address();
  }
}

void write_data(const GraphModel& model, const std::function<void(std::string_view)>& write) {
  std::map<int, Stream> streams;
  const auto stream_for = [&](const Buffer& memory) -> const Stream& {
    const int id = memory.device_id() >= 0 ? memory.device_id() : *model.device;
    if (!streams.contains(id)) {
      Device{id}.sync();  // Work on any stream may be writing it.
      streams.emplace(id, Device{id});
    }
    return streams.at(id);
  };
  AddressFinder finder{model};
  std::string piece;
  for_each_stored(model, [&]<class Data>(const Data& data) {
    if (streams.empty()) Device{*model.device}.sync();
    std::vector<ByteRange> ranges{{0, data.size}};
    if constexpr (std::is_same_v<Data, ModelVariable>) ranges = finder.plain_pieces(data);
    ranges.push_back({data.size, 0});
    std::size_t done = 0;
    for (const ByteRange& range : ranges) {
      write(std::string(range.offset - done, '\0'));
      for (done = range.offset; done < range.offset + range.size; done += piece.size()) {
        piece.resize(std::min(kDataPieceBytes, range.offset + range.size - done));
        data.live->slice(done, piece.size())
            .copy_to(std::as_writable_bytes(std::span{piece}), stream_for(*data.live));
        write(piece);
      }
    }
  });
}

std::vector<Buffer> restore_data(const GraphModel& model, Device device) {
  std::optional<Stream> made;
  const auto stream = [&]() -> const Stream& { return made ? *made : made.emplace(device); };
  AddressFinder finder{model};
  std::vector<Buffer> variables;
  for (const ModelVariable& variable : model.variables) {
    const Buffer& memory =
        variables.emplace_back(model.modules[variable.module].global(variable.symbol, device));
    if (memory.size() != variable.size) {
      fail<FormatError>("the graph stored {} bytes for the variable {}, which has {} on this GPU",
                        variable.size, variable.symbol, memory.size());
    }
    if (!variable.is_stored) continue;
    for (const ByteRange& range : finder.plain_pieces(variable))
      upload_data(memory, variable.contents, range, stream());
  }
  std::vector<Buffer> regions;
  for (const ModelRegion& region : model.regions) {
    if (region.live) {
      regions.push_back(*region.live);
    } else if (region.place == Place::Variable) {
      regions.push_back(variables[region.variable].slice(region.offset, region.size));
    } else if (regions.push_back(allocate_region(region, stream())); region.is_stored) {
      upload_data(regions.back(), region.contents, {0, region.size}, stream());
    } else {
      regions.back().fill(0, stream());
    }
  }
  if (made) made->sync();
  return regions;
}

}  // namespace cupola::detail
