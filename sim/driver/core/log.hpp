#pragma once

#include <string_view>

namespace cupola::sim {

/// Adds a line to the log that cuLogs* reads. It runs user callbacks: do not hold the driver's
/// lock.
void log_error(std::string_view message);

/// Writes a line to standard error, unless the last was the same. It is for what a program would
/// not survive, and could not explain from an error code.
void tell_user(std::string_view text);

}  // namespace cupola::sim
