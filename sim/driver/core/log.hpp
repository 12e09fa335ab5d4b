#pragma once

#include <string_view>

namespace cupola::sim {

/// Adds a line to the log that cuLogs* reads. It runs user callbacks: do not hold the driver's
/// lock.
void log_error(std::string_view message);

}  // namespace cupola::sim
