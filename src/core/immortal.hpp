#pragma once

namespace cupola::detail {

/// The process's one `T`, never destroyed: other threads may still be using it during exit.
template <class T>
T& immortal() {
  static T& instance = *new T;
  return instance;
}

}  // namespace cupola::detail
