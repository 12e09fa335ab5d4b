#include <string_view>

#include "control.h"
#include "driver/code/code.hpp"
#include "driver/execution/event.hpp"
#include "driver/execution/stream.hpp"
#include "driver/graph/executable.hpp"
#include "driver/memory/address_space.hpp"
#include "driver/memory/pool.hpp"
#include "driver/texture/texture.hpp"

namespace cupola::sim {
namespace {

long count_live(std::string_view kind) {
  if (kind == "allocation") return count_program_allocations();
  if (kind == "stream") return registry<Stream>().size();
  if (kind == "event") return registry<Event>().size();
  if (kind == "pool") return registry<Pool>().count([](const Pool& p) { return !p.is_default; });
  if (kind == "library") {
    return registry<Library>().size() +
           registry<Module>().count([](const Module& m) { return m.library == nullptr; });
  }
  if (kind == "graph")
    return registry<Graph>().count([](const Graph& g) { return g.owner == nullptr; });
  if (kind == "texture") return registry<TextureObject>().size();
  if (kind == "green_context") return registry<GreenContext>().size();
  if (kind == "executable") return registry<Executable>().size();
  if (kind == "user_object") return registry<UserObject>().size();
  return -1;
}

}  // namespace

extern "C" long cupolaSimLiveObjects(const char* kind) {
  const std::lock_guard lock(driver_mutex());
  return kind != nullptr ? count_live(kind) : -1;
}

}  // namespace cupola::sim
