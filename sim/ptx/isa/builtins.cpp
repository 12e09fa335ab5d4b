#include "ptx/isa/builtins.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ptx/check/checks.hpp"
#include "ptx/isa/printf.hpp"
#include "ptx/load/lexer.hpp"

namespace cupola::sim::ptx {
namespace {

/// One thread's call.
struct BuiltinCall {
  Warp& warp;
  unsigned lane;

  std::byte* place_of(Parameter parameter) const {
    return warp.stack().of(lane) + warp.frame().base + parameter.offset;
  }
  uint64_t operator[](size_t index) const {
    const Parameter parameter = warp.frame().function->signature.arguments[index];
    uint64_t value = 0;
    std::memcpy(&value, place_of(parameter), parameter.size);
    return value;
  }
  std::string text(size_t index) const { return read_string(warp, lane, (*this)[index]); }
  Environment& environment() const { return warp.block().grid().environment; }
};

template <uint64_t (*Body)(const BuiltinCall&)>
void run_builtin(Warp& warp, const Instruction&) {
  for (const unsigned lane : Lanes{warp.active()}) {
    const BuiltinCall call{warp, lane};
    const uint64_t value = Body(call);
    for (const Parameter result : warp.frame().function->signature.results) {
      std::memcpy(call.place_of(result), &value, result.size);
    }
  }
  warp.return_from_call();
}

uint64_t device_printf(const BuiltinCall& call) {
  if (call[0] == 0) return ~uint64_t{0};
  const Printed printed = format_printf(call.warp, call.lane, call.text(0), call[1]);
  call.environment().print(printed.text);
  return printed.arguments;
}

uint64_t device_malloc(const BuiltinCall& call) { return call.environment().allocate(call[0]); }

uint64_t device_free(const BuiltinCall& call) {
  const uint64_t address = call[0];
  if (address == 0) return 0;
  if (!call.environment().release(address)) {
    throw Trap{Fault::Kind::kIllegalAddress, call.lane,
               fmt::format("free of {:#x}, which is not a live result of malloc: {}", address,
                           call.environment().describe(address)),
               address};
  }
  ++call.warp.block().grid().frees;
  return 0;
}

uint64_t succeed(const BuiltinCall&) { return 0; }

uint64_t set_conditional(const BuiltinCall& call) {
  if (!call.environment().set_conditional(call[0], static_cast<uint32_t>(call[1]))) {
    throw Trap{Fault::Kind::kIllegalAddress, call.lane,
               fmt::format("cudaGraphSetConditional: {:#x} is not a condition of the running graph",
                           call[0]),
               call[0]};
  }
  return 0;
}

void fail_assertion(Warp& warp, const Instruction&) {
  const Dim3& block = warp.block().position();
  for (const unsigned lane : Lanes{warp.active()}) {
    const BuiltinCall call{warp, lane};
    const Dim3 thread = warp.block().thread_position(warp, lane);
    call.environment().print_assertion(
        fmt::format("{}:{}: {}: block: [{},{},{}], thread: [{},{},{}] Assertion `{}` failed.\n",
                    call.text(1), call[2], call.text(3), block[0], block[1], block[2], thread[0],
                    thread[1], thread[2], call.text(0)));
  }
  const BuiltinCall first{warp, first_lane(warp.active())};
  throw Trap{Fault::Kind::kAssert, first.lane,
             fmt::format("assertion `{}` failed at {}:{}", first.text(0), first.text(1), first[2])};
}

// The device runtime's grid barrier, which Numba calls.
uint64_t grid_handle(const BuiltinCall&) { return Grid::kWorkspaceAddress; }

void synchronize_grid(Warp& warp, const Instruction& instruction) {
  Grid& grid = warp.block().grid();
  if (!grid.launch.cooperative) {
    throw Trap{Fault::Kind::kTrap, first_lane(warp.active()),
               "a grid barrier needs a cooperative launch"};
  }
  const uint64_t threads = volume(grid.launch.grid) * volume(grid.launch.block);
  auto& goals = warp.async().grid_barrier_goal;
  note_release(warp, warp.active());
  for (const unsigned lane : Lanes{warp.active()}) {
    if (goals[lane] == 0) goals[lane] = align_up(++grid.synchronized_threads, threads);
  }
  const uint64_t arrived = grid.synchronized_threads;
  for (const unsigned lane : Lanes{warp.active()}) {
    if (arrived >= goals[lane]) continue;
    warp.poll();
    return warp.stall(warp.active());
  }
  for (const unsigned lane : Lanes{warp.active()}) goals[lane] = 0;
  note_acquire(warp, warp.active());
  run_builtin<succeed>(warp, instruction);
}

struct Builtin {
  std::string_view name;
  size_t arguments;
  Handler run;
};

constexpr auto kBuiltins = std::to_array<Builtin>({
    {"vprintf", 2, run_builtin<device_printf>},
    {"malloc", 1, run_builtin<device_malloc>},
    {"free", 1, run_builtin<device_free>},
    {"cudaCGGetIntrinsicHandle", 1, run_builtin<grid_handle>},
    {"cudaCGSynchronize", 2, synchronize_grid},
    {"__assertfail", 5, fail_assertion},
    {"cudaGraphSetConditional", 2, run_builtin<set_conditional>},
});

}  // namespace

void define_builtin(Function& function) {
  const std::string_view name = function.name;
  const auto* builtin = std::ranges::find(kBuiltins, name, &Builtin::name);
  if (builtin == kBuiltins.end()) {
    if (name.starts_with("cuda") || name.starts_with("__cuda")) {
      function.refusal =
          fmt::format("the simulator lacks device-side launch and the device runtime ({})", name);
      return;
    }
    throw_invalid(function.line, fmt::format("the function '{}' is not defined", name));
  }
  const Signature& signature = function.signature;
  const auto is_scalar = [](Parameter parameter) { return parameter.size - 1 < sizeof(uint64_t); };
  if (signature.arguments.size() != builtin->arguments ||
      !std::ranges::all_of(signature.arguments, is_scalar) ||
      !std::ranges::all_of(signature.results, is_scalar)) {
    throw_invalid(function.line, fmt::format("'{}' is declared with the wrong parameters", name));
  }
  function.code.push_back({.execute = builtin->run, .line = function.line});
}

}  // namespace cupola::sim::ptx
