#pragma once

#include "code/binary/symbols.hpp"
#include "graph/storage/model.hpp"

/// The memory that a saved graph takes with it: the ranges that it was given, and the variables of
/// its code.
namespace cupola::detail {

/// At each address, the longest buffer that starts there.
using BuffersByAddress = std::map<std::uintptr_t, Buffer>;

/// Makes the regions that cover `buffers`, and turns the operands' addresses into offsets in them.
void place_regions(GraphModel& model, const BuffersByAddress& buffers);

/// Reads each module's variables once.
class AddressFinder {
 public:
  explicit AddressFinder(const GraphModel& model) : model_(model) {}

  /// The pieces of a variable that lie outside the addresses in its initializer, which only the
  /// driver that loads the code can fill in.
  std::vector<ByteRange> plain_pieces(const ModelVariable& variable);

 private:
  const GraphModel& model_;
  std::map<std::size_t, std::map<std::string, std::vector<ByteRange>>> modules_;
};

std::vector<std::string> variable_names(const ObjectCode& code);
/// Empty if the driver has dropped it, as it does those that no kernel uses.
std::optional<Buffer> find_variable(const ObjectCode& code, const std::string& symbol,
                                    Device device);

/// Readies a live graph's model for saving: lists its modules' variables, finds the regions that
/// lie in them, and marks what is to be stored.
void choose_data(GraphModel& model, bool with_contents);

/// The variables and then the regions, in the order in which a file holds their contents.
template <class Model, class Visit>
void for_each_stored(Model& model, const Visit& visit) {
  const auto visit_stored = [&](auto& list) {
    for (auto& data : list) {
      if (data.is_stored) visit(data);
    }
  };
  visit_stored(model.variables);
  visit_stored(model.regions);
}

/// Hands `write` those contents, a piece at a time, once the device has finished its work.
void write_data(const GraphModel& model, const std::function<void(std::string_view)>& write);

/// The memory of each region, filled from the file or with zeros. It also sets the variables.
std::vector<Buffer> restore_data(const GraphModel& model, Device device);

}  // namespace cupola::detail
