// What every exported function goes through. One lock guards all of the state.
#pragma once

#include <functional>
#include <mutex>
#include <utility>

#include "machine/machine.hpp"
#include "nvml/scenario.hpp"

namespace cupola::sim::nvml {

struct State {
  std::mutex mutex;
  /// Calls of nvmlInit that nvmlShutdown has not undone.
  int users = 0;
  bool is_loaded = false;
  Machine machine;
  Scenario scenario;
};

State& state();

/// Runs `body` under the lock as the NVML function `function`. A Refusal becomes the result.
nvmlReturn_t call(const char* function, const std::function<void()>& body);

/// What a device handle means.
struct Gpu {
  int index;
  /// Empty for a whole board.
  std::optional<unsigned> mig_slot;
  Board& board;

  /// Refuses for a MIG device, which has few readings of its own.
  Answer& operator[](std::string_view key) const;
  /// A MIG device's sevenths of its board.
  unsigned slices() const { return board.mig_slices[*mig_slot]; }
  uint64_t memory() const {
    return state().machine.memory / (mig_slot ? 8 : 1) * (mig_slot ? slices() : 1);
  }
};

/// Refuses a bad handle and a lost GPU.
Gpu to_gpu(nvmlDevice_t handle);
nvmlDevice_t to_handle(int index, std::optional<unsigned> mig_slot = {});

/// `call`, for a function of one device. It first sleeps for the board's delay, without the lock.
nvmlReturn_t call(const char* function, nvmlDevice_t device,
                  const std::function<void(const Gpu&)>& body);

inline void require(bool condition, nvmlReturn_t status = NVML_ERROR_INVALID_ARGUMENT) {
  if (!condition) throw Refusal{status};
}

template <class T>
T& deref(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

/// A request that starts with its version.
template <class T>
T& versioned(T* request, unsigned version) {
  require(deref(request).version == version, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
  return *request;
}

/// Stores an answer's first numbers.
template <class... T>
void put(const Answer& answer, T*... places) {
  size_t index = 0;
  ((deref(places) = static_cast<T>(answer.number(index++))), ...);
}

void put_text(const std::string& text, char* buffer, unsigned capacity);

/// `count` holds the capacity, and gets the size.
template <class T>
void put_list(const std::vector<T>& list, unsigned* count, T* items) {
  const unsigned capacity = std::exchange(deref(count), list.size());
  require(capacity >= list.size(), NVML_ERROR_INSUFFICIENT_SIZE);
  if (!list.empty()) std::copy(list.begin(), list.end(), &deref(items));
}

/// Define a function that gives one number, two numbers or the text of a reading.
#define NUMBER_QUERY(function, Type, key, index)                \
  nvmlReturn_t function(nvmlDevice_t device, Type* value) {     \
    return call(__func__, device, [&](const Gpu& gpu) {         \
      deref(value) = static_cast<Type>(gpu[key].number(index)); \
    });                                                         \
  }
#define PAIR_QUERY(function, Type, key)                                                   \
  nvmlReturn_t function(nvmlDevice_t device, Type* first, Type* second) {                 \
    return call(__func__, device, [&](const Gpu& gpu) { put(gpu[key], first, second); }); \
  }
#define TEXT_QUERY(function, key)                                                    \
  nvmlReturn_t function(nvmlDevice_t device, char* text, unsigned capacity) {        \
    return call(__func__, device,                                                    \
                [&](const Gpu& gpu) { put_text(gpu[key].text(), text, capacity); }); \
  }

}  // namespace cupola::sim::nvml
