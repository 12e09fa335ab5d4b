#pragma once

#include <filesystem>

/// A driver that runs kernels on the CPU. It is used only when asked for.
namespace cupola::simulator {

/// The folder of its `libcuda.so.1`. Throws `UnavailableError` if it was not built.
std::filesystem::path folder();

/// Selects it for the programs that this process starts from now on.
void enable_for_children();

/// Selects it for this process too. Throws `StateError` once another driver has been loaded.
void enable();

/// Whether the driver that this process uses, or would use, is the simulator.
bool is_enabled();

}  // namespace cupola::simulator
