#include "graph/export/index.hpp"

#include <algorithm>

#include "graph/export/bulk_data.hpp"
#include "graph/storage/data.hpp"
#include "graph/storage/layout.hpp"
#include "memory/resources/fixed_addresses.hpp"

namespace cupola::detail {
namespace {

template <class T>
void put_list(ByteWriter& writer, const std::vector<T>& items) {
  writer.put_count(items.size());
  for (const T& item : items) writer.put(item);
}

template <class T>
std::vector<T> get_list(ByteReader& reader) {
  std::vector<T> items(reader.get_count(sizeof(T)));
  for (T& item : items) item = reader.get<T>();
  return items;
}

std::vector<AddressRange> get_ranges(ByteReader& reader) {
  auto ranges = get_list<AddressRange>(reader);
  std::uintptr_t end = 0;
  for (const AddressRange& range : ranges) {
    if (!lies_in_fixed_space(range) || range.size == 0 || range.address < end)
      reader.refuse("a range of memory has no place");
    end = range.address + range.size;
  }
  return ranges;
}

}  // namespace

std::vector<AddressRange> merged(std::vector<AddressRange> ranges) {
  std::ranges::sort(ranges, {}, &AddressRange::address);
  std::vector<AddressRange> joined;
  for (const auto [address, size] : ranges) {
    if (joined.empty() || address > joined.back().address + joined.back().size) {
      if (size > 0) joined.push_back({address, size});
    } else {
      joined.back().size = std::max(joined.back().size, address + size - joined.back().address);
    }
  }
  return joined;
}

bool lies_in_fixed_space(AddressRange range) {
  constexpr AddressRange kSpace = FixedAddresses::kSpace;
  return range.size <= kSpace.size && range.address - kSpace.address <= kSpace.size - range.size;
}

std::string encode_index(ExportIndex& index) {
  ByteWriter writer = begin_container();
  writer.put_text(index.gpu_name);
  writer.put(index.multiprocessors);
  put_list(writer, index.saved);
  put_list(writer, index.scratch);
  put_list(writer, index.digests);
  writer.bytes += write_layout(index.shared);
  write_data(index.shared, [&](std::string_view piece) { writer.bytes += piece; });
  writer.put_count(index.graphs.size());
  for (auto& [name, model] : index.graphs) {
    writer.put_text(name);
    writer.bytes += write_layout(model);
  }
  return seal_container(kExportFormat, std::move(writer));
}

ExportIndex decode_index(std::string_view bytes, std::string_view what) {
  ByteReader reader = open_container(kExportFormat, bytes, what);
  const auto check = [&](const GraphModel& model) {
    if (const char* fault = fault_in(model)) reader.refuse(fault);
    if (!model.regions.empty()) reader.refuse("it has memory with no address");
  };
  ExportIndex index{std::string{reader.get_text()},
                    reader.get<std::uint32_t>(),
                    get_ranges(reader),
                    get_ranges(reader),
                    get_list<Digest>(reader),
                    read_layout(reader)};
  if (index.digests.size() != count_pieces(index.saved)) reader.refuse("checksums are missing");
  check(index.shared);
  for (std::size_t left = reader.get_count(56); left > 0; --left) {
    const std::string name{reader.get_text()};
    GraphModel model = read_layout(reader);
    model.modules = index.shared.modules;
    model.keeps_addresses = true;
    check(model);
    if (!index.graphs.emplace(name, std::move(model)).second) reader.refuse("a name is repeated");
  }
  reader.expect_end();
  return index;
}

}  // namespace cupola::detail
