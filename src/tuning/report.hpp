#pragma once

#include <cupola/tuning/tune.hpp>

namespace cupola::detail {

/// The first `most` rows, in aligned columns.
std::string table_of(const std::vector<TuneRow>& rows, std::size_t most = SIZE_MAX);

}  // namespace cupola::detail
