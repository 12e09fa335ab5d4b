#include "worker.hpp"

#include <array>
#include <stdexcept>

namespace cupola::soak {
namespace {

constexpr std::size_t kMostKept = 8;
constexpr unsigned kCachedFactors = 8;

}  // namespace

Worker::Worker(Commons& commons, Device device, std::uint64_t seed)
    : commons_(commons), device_(device), stream_(device), random_(seed) {}

void Worker::operate() {
  struct Operation {
    unsigned per_thousand;
    void (Worker::*run)();
  };
  static constexpr std::array<Operation, 16> kOperations{{
      {1, &Worker::compile},
      {9, &Worker::load_cached_code},
      {10, &Worker::send_code},
      {140, &Worker::allocate},
      {5, &Worker::copy_through_pinned_memory},
      {285, &Worker::launch_kernel},
      {30, &Worker::launch_on_another_stream},
      {30, &Worker::call_back},
      {40, &Worker::build_graph},
      {20, &Worker::capture_graph},
      {10, &Worker::run_stored_graph},
      {60, &Worker::update_graph},
      {100, &Worker::launch_graph},
      {40, &Worker::trade_cell},
      {120, &Worker::drop_something},
      {100, &Worker::check_a_cell},
  }};
  if (cells_.empty()) allocate();
  if (mixers_.empty()) load_cached_code();
  if (chains_.empty()) build_graph();
  std::size_t ticket = below(1000);
  for (const Operation& operation : kOperations) {
    if (ticket < operation.per_thousand) return (this->*operation.run)();
    ticket -= operation.per_thousand;
  }
}

void Worker::settle() {
  for (const Cell& cell : cells_) check(cell);
  stream_.sync();
  if (*callbacks_run_ != callbacks_queued_) throw std::runtime_error("a callback did not run once");
  cells_.clear();
  mixers_.clear();
  while (chains_.size() > 1) chains_.pop_back();
}

template <class T>
void Worker::keep(std::vector<T>& items, T item) {
  if (items.size() == kMostKept) drop_one_of(items);
  items.push_back(std::move(item));
}

template <class T>
void Worker::drop_one_of(std::vector<T>& items) {
  if (items.size() < 2) return;
  std::swap(items[1 + below(items.size() - 1)], items.back());
  if (below(2) == 0) commons_.litter.exchange(std::make_shared<T>(std::move(items.back())));
  items.pop_back();
}

void Worker::drop_something() {
  switch (below(8)) {
    case 0: return drop_one_of(mixers_);
    case 1: return drop_one_of(chains_);
    default: return drop_one_of(cells_);
  }
}

Call Worker::random_call() {
  return {any_of(mixers_), any_of(cells_), any_of(cells_), static_cast<unsigned>(random_())};
}

void Worker::compile() { keep(mixers_, Mixer::compile(random_() | 1, device_, nullptr)); }

void Worker::load_cached_code() {
  keep(mixers_, Mixer::compile(2 * below(kCachedFactors) + 1, device_, &commons_.cache));
}

void Worker::send_code() {
  Mixer mixer = any_of(mixers_);
  if (below(2) == 0) {
    mixer.kernel = ObjectCode::deserialize(mixer.kernel.code()->serialize()).kernel("mix");
  }
  keep(mixers_, commons_.mixers.exchange(mixer).value_or(mixer));
}

void Worker::allocate() {
  const std::size_t length = kCellLength << below(12);
  const auto memory = Array<unsigned>{length, stream_}.slice(length - kCellLength, kCellLength);
  const auto values = std::make_shared<Values>(kCellLength, random_());
  if (below(2) == 0) {
    memory.fill(values->front(), stream_);
  } else {
    for (unsigned& value : *values) value = random_();
    memory.copy_from(*values, stream_);
  }
  keep(cells_, {memory, values});
}

void Worker::copy_through_pinned_memory() {
  const Cell& from = any_of(cells_);
  const Cell& to = any_of(cells_);
  const Array<unsigned> pinned{kCellLength, stream_,
                               *std::make_shared<LegacyPinnedMemoryResource>()};
  pinned.copy_from(from.memory, stream_);
  to.memory.copy_from(pinned, stream_);
  *to.expected = *from.expected;
}

void Worker::launch_kernel() {
  const Call call = random_call();
  call.launch_on(stream_);
  call.effect().apply();
}

void Worker::launch_on_another_stream() {
  const Call call = random_call();
  const Stream other{device_};
  other.wait(stream_);
  call.launch_on(other);
  stream_.wait(other);
  call.effect().apply();
}

void Worker::call_back() {
  // It holds memory, which must not be freed on the driver's thread.
  host_launch(stream_, [count = callbacks_run_, held = any_of(cells_).memory] { ++*count; });
  ++callbacks_queued_;
  if (below(8) != 0) return;
  stream_.completion().get();
  if (*callbacks_run_ != callbacks_queued_) throw std::runtime_error("a callback did not run once");
}

void Worker::build_graph() {
  const GraphDefinition definition{device_};
  std::vector<Effect> effects;
  std::vector<GraphNode> nodes;
  for (std::size_t left = 1 + below(6); left > 0; --left) {
    const Call call = random_call();
    nodes.push_back(nodes.empty() ? definition.add(call.params())
                                  : nodes.back().add(call.params()));
    effects.push_back(call.effect());
  }
  keep(chains_, {definition.instantiate(), std::move(effects), std::move(nodes)});
}

void Worker::capture_graph() {
  if (!commons_.may_capture) return build_graph();
  const std::array calls{random_call(), random_call()};
  const GraphBuilder builder{device_};
  calls[0].launch_on(builder.begin_building());
  const std::vector<GraphBuilder> forks = builder.split(2);
  calls[1].launch_on(forks[1]);
  drop_something();  // A release must not spoil the capture.
  GraphBuilder::join(forks).end_building();
  keep(chains_, {builder.complete(), {calls[0].effect(), calls[1].effect()}, {}});
}

void Worker::run_stored_graph() {
  const Call call = random_call();
  const GraphDefinition definition{device_};
  constexpr std::size_t kBytes = kCellLength * sizeof(unsigned);
  definition.launch(kShape, call.mixer.kernel, definition.input_buffer("to", kBytes),
                    definition.input_buffer("from", kBytes),
                    definition.input_scalar("salt", DType::UInt32));
  deserialize_graph(definition.serialize(), {.device = device_})
      .instantiate()
      .launch(stream_, {{"to", call.to.memory}, {"from", call.from.memory}, {"salt", call.salt}});
  ++commons_.executables_run;
  call.effect().apply();
}

void Worker::update_graph() {
  Chain& chain = any_of(chains_);
  if (chain.nodes.empty()) return launch_graph();
  const std::size_t index = below(chain.nodes.size());
  const Call call = random_call();
  chain.graph.update(chain.nodes[index], kShape, call.mixer.kernel, call.to.memory,
                     call.from.memory, call.salt);
  chain.effects[index] = call.effect();
}

void Worker::launch_graph() {
  Chain& chain = any_of(chains_);
  chain.graph.launch(stream_);
  if (!std::exchange(chain.has_run, true)) ++commons_.executables_run;
  for (const Effect& effect : chain.effects) effect.apply();
}

void Worker::trade_cell() {
  allocate();  // No graph of this thread's may go on using what is given away.
  Cell given = std::move(cells_.back());
  cells_.pop_back();
  auto taken = commons_.cells.exchange(std::pair{std::move(given), stream_.record()});
  if (!taken) return;
  stream_.wait(taken->second);
  taken->first.memory.buffer().set_deallocation_stream(stream_);
  keep(cells_, std::move(taken->first));
}

void Worker::check_a_cell() { check(any_of(cells_)); }

void Worker::check(const Cell& cell) {
  ++checks_;
  if (cell.memory.to_vector(stream_) != *cell.expected) {
    throw std::runtime_error("the device's values differ from the model's");
  }
}

}  // namespace cupola::soak
