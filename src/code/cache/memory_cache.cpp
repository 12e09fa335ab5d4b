#include <list>
#include <mutex>
#include <unordered_map>

#include <cupola/code/program_cache.hpp>
#include <cupola/core/error.hpp>

namespace cupola {

struct InMemoryProgramCache::Entries {
  using Order = std::list<std::pair<std::string, std::string>>;

  bool erase(std::string_view key) {
    const auto found = by_key.find(key);
    if (found == by_key.end()) return false;
    const Order::iterator entry = found->second;
    bytes -= entry->second.size();
    by_key.erase(found);
    newest_first.erase(entry);
    return true;
  }

  std::size_t limit = 0;
  std::mutex mutex;
  std::size_t bytes = 0;
  Order newest_first;
  std::unordered_map<std::string_view, Order::iterator> by_key;
};

InMemoryProgramCache::InMemoryProgramCache(ProgramCacheOptions options)
    : entries_(std::make_unique<Entries>()) {
  if (options.max_size_bytes == 0) throw ValueError("max_size_bytes must be positive");
  entries_->limit = options.max_size_bytes.value_or(SIZE_MAX);
}

InMemoryProgramCache::~InMemoryProgramCache() = default;

std::optional<std::string> InMemoryProgramCache::read(std::string_view key) {
  const std::lock_guard lock{entries_->mutex};
  const auto found = entries_->by_key.find(key);
  if (found == entries_->by_key.end()) return std::nullopt;
  Entries::Order& order = entries_->newest_first;
  order.splice(order.begin(), order, found->second);
  return found->second->second;
}

void InMemoryProgramCache::write(std::string_view key, std::string_view value) {
  Entries& entries = *entries_;
  const std::lock_guard lock{entries.mutex};
  entries.erase(key);
  if (value.size() > entries.limit) return;
  while (entries.bytes > entries.limit - value.size()) {
    entries.erase(entries.newest_first.back().first);
  }
  entries.newest_first.emplace_front(key, value);
  entries.by_key.emplace(entries.newest_first.front().first, entries.newest_first.begin());
  entries.bytes += value.size();
}

bool InMemoryProgramCache::erase(std::string_view key) {
  const std::lock_guard lock{entries_->mutex};
  return entries_->erase(key);
}

void InMemoryProgramCache::clear() {
  const std::lock_guard lock{entries_->mutex};
  entries_->by_key.clear();
  entries_->newest_first.clear();
  entries_->bytes = 0;
}

std::size_t InMemoryProgramCache::size() {
  const std::lock_guard lock{entries_->mutex};
  return entries_->by_key.size();
}

}  // namespace cupola
