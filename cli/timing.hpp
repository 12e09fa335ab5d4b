#pragma once

#include <functional>
#include <string>
#include <vector>

#include <cupola/device/stream.hpp>

namespace cupola::cli {

/// The device's milliseconds for the work that `enqueue` puts on the stream.
double time_on(const Stream& stream, const std::function<void()>& enqueue);

/// Prints the median. `kind` is "kernel" or "graph", and in JSON the key of `name`.
void report_times(const char* kind, const std::string& name, Device device,
                  const std::vector<double>& times, bool as_json);

}  // namespace cupola::cli
