#include "graph/executable/input_table.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/ranges.h>

#include "code/native_launch.hpp"
#include "core/failure.hpp"
#include "graph/executable/executable_state.hpp"

#include "graph/nodes/node_kinds.hpp"
#include "launch/packing.hpp"

namespace cupola {
namespace detail {
namespace {

/// The driver lets an executable's copy move only within one kind of memory, and stand-ins are
/// this.
bool is_pool_memory_of(std::uintptr_t address, int device) {
  CUmemoryPool pool = nullptr;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
  void* answer = &pool;
  driver().cuPointerGetAttributes(1, &attribute, &answer, address);
  return pool && pointer_facts(address).device == device;
}

void require_exact_array(const SymbolState& wanted, const Argument& argument) {
  const ArrayRef* array = array_in(argument);
  if (argument.dtype != wanted.dtype && (array || argument.dtype != DType::Unknown)) {
    fail<TypeError>("'{}' is an array of {}, not {}", wanted.name, to_string(wanted.dtype),
                    to_string(array ? array->element : dlpack::to_data_type(argument.dtype)));
  }
  if (!array) {
    const std::size_t size = static_cast<const Buffer*>(argument.data)->size();
    if (size != wanted.size)
      fail<ValueError>("'{}' has exactly {} bytes, not {}", wanted.name, wanted.size, size);
  } else if (const std::span shape(array->shape, array->ndim); !std::ranges::equal(
                 shape, *wanted.shape, [](auto a, auto b) { return std::cmp_equal(a, b); })) {
    throw ValueError(fmt::format("'{}' has the fixed shape ({}), not ({})", wanted.name,
                                 fmt::join(*wanted.shape, ", "), fmt::join(shape, ", ")));
  }
}

void merge_input(std::vector<SymbolState>& inputs, const SymbolState& input) {
  const auto same = std::ranges::find(inputs, input.name, &SymbolState::name);
  if (same == inputs.end()) return inputs.push_back(input);
  if (same->kind != input.kind || same->dtype != input.dtype || same->shape != input.shape) {
    fail<ValueError>("{} and {} have the same name", same->describe(), input.describe());
  }
  same->size = std::max(same->size, input.size);
}

}  // namespace

std::vector<SymbolState> inputs_of(GraphRecord& graph) {
  std::vector<SymbolState> inputs;
  if (graph.tree->inputs.empty() && !graph.tree->may_use_inputs) return inputs;
  std::unordered_map<const SymbolState*, bool> seen;
  const auto note = [&](const SymbolPointer& input) {
    if (seen.try_emplace(input.get()).second) merge_input(inputs, *input);
  };
  std::ranges::for_each(graph.tree->inputs, note);
  for_each_known_node(graph, [&](const NodeRecord& node) { for_each_input(*node.params, note); });
  return inputs;
}

InputTable::InputTable(const GraphDefinition& definition) {
  GraphRecord& graph = state_of(definition);
  for (SymbolState& description : inputs_of(graph)) {
    by_name_.emplace(description.name, inputs_.size());
    inputs_.push_back({std::move(description)});
  }
  if (inputs_.empty()) return;
  for_each_known_node(graph, [this](NodeRecord& node) { add_user(node); });
  is_fully_bound_ = users_.empty();
}

void InputTable::add_user(NodeRecord& node) {
  User user{&node, node.params};
  const auto patch_buffer = [&](const Buffer* buffer, std::size_t place) {
    if (!buffer || !buffer->is_input()) return;
    const std::size_t input = index_of(input_of(*buffer)->name);
    user.patches.push_back({input, place, sizeof(void*), offset_of(*buffer)});
    if (node.type != NodeType::Kernel) inputs_[input].must_be_on_device = node.context->device;
  };
  const auto patch_scalar = [&](const Symbol* symbol, std::size_t place) {
    if (!symbol || state_of(*symbol).kind != SymbolState::Kind::Scalar) return;
    user.patches.push_back(
        {index_of(state_of(*symbol).name), place, size_of(state_of(*symbol).dtype), 0});
  };

  if (const auto* call = std::get_if<node::Kernel>(node.params.get())) {
    for (const auto& [index, target] : call->references()) {
      const Parameter& parameter = call->kernel().signature().parameters[index];
      const Buffer* buffer = std::get_if<Buffer>(&target);
      patch_buffer(buffer, parameter.offset);
      patch_scalar(std::get_if<Symbol>(&target), parameter.offset);
      if (buffer && state_of(*buffer).input && parameter.kind == Parameter::Kind::Pointer) {
        inputs_[user.patches.back().input].read_as.insert(parameter.dtype);
      }
    }
    if (user.patches.empty()) return;
    user.block.assign(call->block().begin(), call->block().end());
    for (const Parameter& parameter : call->kernel().signature().parameters) {
      user.arguments.push_back(&user.block[parameter.offset]);
    }
    user.kernel = NativeLaunch{state_of(call->kernel()), call->config, *node.context}.for_node(
        user.arguments.data());
  } else {
    for_each_operand(
        *node.params, [&](const Buffer& buffer) { patch_buffer(&buffer, 0); },
        [&](const Symbol& symbol) { patch_scalar(&symbol, 0); });
  }
  if (user.patches.empty()) return;
  for (const Patch& patch : user.patches) inputs_[patch.input].users.push_back(users_.size());
  users_.push_back(std::move(user));
}

std::size_t InputTable::index_of(std::string_view name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(inputs_.size());
  for (const Input& input : inputs_) names.push_back(input.description.name);
  fail<TypeError>("the graph has no input named '{}'; {}", name,
                  names.empty() ? "it has none at all" : "its inputs are " + join(names));
}

InputTable::Value InputTable::checked_value(const Input& input, const Argument& argument) const {
  const SymbolState& wanted = input.description;
  const auto subject = [&] { return fmt::format("input '{}'", wanted.name); };
  if (argument.kind == Argument::Kind::Symbol || input_in(argument)) {
    fail<TypeError>("{} needs a value, not an input or a condition", subject());
  }
  if (wanted.kind == SymbolState::Kind::Scalar) {
    const Parameter parameter{Parameter::Kind::Scalar, wanted.dtype, 0,
                              static_cast<std::uint32_t>(size_of(wanted.dtype))};
    Slot slot{};
    Value value{};
    std::memcpy(value.data(), convert_argument(argument, parameter, slot, wanted.name, kNoPosition),
                parameter.size);
    return value;
  }

  const ArrayRef* array = array_in(argument);
  if (!array && argument.kind != Argument::Kind::Buffer) {
    fail<TypeError>("{} needs a Buffer or an array", subject());
  }
  for (const DType dtype : input.read_as) {
    if (elements_agree(argument, dtype)) continue;
    fail<TypeError>("{} is read as {}, so it cannot take {}", subject(), to_string(dtype),
                    to_string(array ? array->element : dlpack::to_data_type(argument.dtype)));
  }
  if (wanted.shape) require_exact_array(wanted, argument);
  if (array && !array->is_contiguous) {
    fail<ValueError>("{} cannot take an array that is not contiguous in C order", subject());
  }
  if (array) require_reachable(*array, Device::current().id(), subject());

  const auto* buffer = static_cast<const Buffer*>(argument.data);
  const std::uintptr_t address = array ? array->address : buffer->handle();
  if (const std::size_t size = array ? array->size : buffer->size(); size < wanted.size) {
    fail<ValueError>("{} needs {} bytes, but the buffer has {}", subject(), wanted.size, size);
  }
  if (input.must_be_on_device && !is_pool_memory_of(address, *input.must_be_on_device)) {
    fail<ValueError>("{} is copied or filled by the graph, so it needs pool memory of device {}",
                     subject(), *input.must_be_on_device);
  }
  return {address, 0};
}

void InputTable::bind(ExecutableState& graph, std::span<const Binding> bindings) {
  std::vector<std::pair<std::size_t, Value>> values;
  values.reserve(bindings.size());
  for (const auto& [name, argument] : bindings) {
    const std::size_t index = index_of(name);
    if (argument.kind == Argument::Kind::Buffer &&
        static_cast<const Buffer*>(argument.data)->is_closed()) {
      fail<StateError>("input '{}': Buffer has been closed", name);
    }
    values.emplace_back(index, checked_value(inputs_[index], argument));
  }
  for (std::size_t i = 0; !is_fully_bound_ && i < inputs_.size(); ++i) {
    if (!inputs_[i].value && !inputs_[i].users.empty() &&
        std::ranges::count(values, i, &std::pair<std::size_t, Value>::first) == 0) {
      fail<TypeError>("{} has not been bound", inputs_[i].description.describe());
    }
  }
  // No other thread may destroy a node from here on.
  std::unique_lock<std::mutex> nodes_lock;
  if (has_users()) nodes_lock = std::unique_lock{state_of(*graph.kept_definition).tree->mutex};
  for (const User& user : users_) {
    if (user.node && !user.node->handle) {
      fail<StateError>("{} uses an input, but has been destroyed in the definition",
                       user.node->describe());
    }
  }

  // If the driver fails half-way, the next launch finishes the work before anything runs.
  is_fully_bound_ = false;
  std::vector<Buffer> replaced;
  for (std::size_t i = 0; i < values.size(); ++i) {
    Input& input = inputs_[values[i].first];
    if (input.description.kind == SymbolState::Kind::Buffer) {
      const Argument& given = bindings[i].value;
      std::optional<Buffer> retained;
      const Buffer& buffer = array_in(given) ? retained.emplace(retain_array(*array_in(given)))
                                             : *static_cast<const Buffer*>(given.data);
      Buffer& held = graph.in_use->bound.try_emplace(input.description.name, buffer).first->second;
      if (held.identity() != buffer.identity()) replaced.push_back(std::exchange(held, buffer));
    }
    if (std::exchange(input.value, values[i].second) == values[i].second) continue;
    for (const std::size_t user : input.users) users_[user].is_stale = true;
  }
  if (!replaced.empty()) graph.retire(std::make_shared<std::vector<Buffer>>(std::move(replaced)));
  for (User& user : users_) {
    if (!user.is_stale || !user.node || graph.disabled_memsets.contains(*user.node)) continue;
    const CUresult status =
        user.kernel.func ? push_kernel(graph.handle, user) : push_other(graph.handle, user);
    if (status != CUDA_SUCCESS) {
      driver().cuGraphExecNodeSetParams.check(status,
                                              "binding the inputs of " + user.node->describe());
    }
    user.is_stale = false;
  }
  is_fully_bound_ = true;
}

InputTable::Value InputTable::value_for(const Patch& patch) const {
  const Value& bound = *inputs_[patch.input].value;
  return {bound[0] + patch.buffer_offset, bound[1]};
}

CUresult InputTable::push_kernel(CUgraphExec handle, User& user) const {
  for (const Patch& patch : user.patches) {
    std::memcpy(&user.block[patch.place], value_for(patch).data(), patch.size);
  }
  return driver().cuGraphExecKernelNodeSetParams.attempt(handle, user.node->handle, &user.kernel);
}

CUresult InputTable::push_other(CUgraphExec handle, const User& user) const {
  // It meets the inputs in the order in which `add_user` listed their patches.
  struct Binder final : SomeFields {
    void memory(MemoryOperand& operand) override {
      if (operand.buffer && operand.buffer->is_input()) operand = next();
    }
    void scalar(std::optional<ScalarInput>& input, std::uint32_t& value) override {
      if (input) value = next();
    }
    std::function<std::uint64_t()> next;
  } binder;
  binder.next = [this, patch = user.patches.begin()]() mutable { return value_for(*patch++)[0]; };
  NodeParams bound = *user.params;
  kind_of(bound).visit_fields(bound, binder);
  const ContextScope scope{*user.node->context};
  NativeParams described{bound, *user.node->context};
  CUgraphNodeParams& native = described.native;
  keep_declared_memory_types(user.node->handle, native);
  return scope.cuda.cuGraphExecNodeSetParams.attempt(handle, user.node->handle, &native);
}

void InputTable::inherit_bindings(const InputTable& old, const InUse& old_in_use, InUse& in_use) {
  for (Input& input : inputs_) {
    const SymbolState& now = input.description;
    const auto found = old.by_name_.find(now.name);
    if (found == old.by_name_.end()) continue;
    const Input& before = old.inputs_[found->second];
    if (before.description.kind != now.kind || before.description.dtype != now.dtype ||
        before.description.shape != now.shape)
      continue;
    if (const auto buffer = old_in_use.bound.find(now.name); buffer != old_in_use.bound.end()) {
      if (buffer->second.size() < now.size) continue;
      in_use.bound.insert(*buffer);
    }
    input.value = before.value;
  }
}

void InputTable::rebind(const NodeRecord& node) {
  const auto user = std::ranges::find(users_, &node, &User::node);
  if (user == users_.end()) return;
  user->is_stale = true;
  is_fully_bound_ = false;
}

void InputTable::forget_users_within(const NodeRecord& replaced) {
  for (User& user : users_) {
    const NodeRecord* around = user.node;
    while (around && around != &replaced) around = around->graph->owner;
    if (!around) continue;
    user.node = nullptr;
    for (const Patch& patch : user.patches)
      std::erase(inputs_[patch.input].users, &user - users_.data());
  }
}

}  // namespace detail

std::vector<GraphInput> GraphDefinition::inputs() const {
  detail::GraphRecord& graph = detail::state_of(*this);
  const detail::TreeLock lock{*graph.tree};
  std::vector<GraphInput> all;
  for (const detail::SymbolState& input : inputs_of(valid(graph))) {
    const bool is_buffer = input.kind == detail::SymbolState::Kind::Buffer;
    all.push_back({input.name, is_buffer, is_buffer ? input.size : size_of(input.dtype),
                   input.dtype, input.shape, input.is_output});
  }
  return all;
}

}  // namespace cupola
