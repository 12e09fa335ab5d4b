// Managed buffers, and the calls that take a batch of buffers.

#include <cupola/memory/managed_memory_resource.hpp>

#include "code/options.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

#define CUPOLA_PLACE "cupola._core.Device | cupola._memory.Host"
CUPOLA_LOOSE_TYPE(LocationLike, CUPOLA_PLACE);
CUPOLA_LOOSE_TYPE(MaybeLocation, CUPOLA_PLACE " | None");
CUPOLA_LOOSE_TYPE(ManyLocations, "collections.abc.Iterable[" CUPOLA_PLACE "]");
CUPOLA_LOOSE_TYPE(BatchLocations, CUPOLA_PLACE " | collections.abc.Sequence[" CUPOLA_PLACE "]");
#undef CUPOLA_PLACE
CUPOLA_LOOSE_TYPE(AccessorSet, "cupola._memory_sets.AccessedBySetProxy");
CUPOLA_LOOSE_TYPE(BatchBuffers, "collections.abc.Sequence[cupola._core.Buffer]");
CUPOLA_LOOSE_TYPE(
    BatchCopyOptions,
    "cupola._options.CopyOptions | collections.abc.Sequence[cupola._options.CopyOptions]");

MaybeLocation location_object(const std::optional<Location>& location) {
  if (!location) return nb::object{nb::none()};
  if (const auto* device = std::get_if<Device>(&*location)) {
    return nb::object{device_object(*device)};
  }
  const auto& host = std::get<Host>(*location);
  return package_attribute("cupola._memory", "Host")(host.numa_id(),
                                                     "is_numa_current"_a = host.is_numa_current());
}

Location to_location(nb::handle given) {
  if (given.is_none()) throw ValueError("location is required");
  Location location;
  read_option(given, "location", location);
  return location;
}

bool is_batch(nb::handle given) { return PySequence_Check(given.ptr()) != 0; }

/// From a sequence, or from one value for all.
template <class Convert>
auto one_or_each(nb::handle given, const char* what, Convert convert) {
  std::vector<decltype(convert(given))> values;
  if (!is_batch(given)) {
    values.push_back(convert(given));
    return values;
  }
  for (const nb::handle item : given) values.push_back(convert(item));
  if (values.empty()) throw ValueError(std::string{what} + " is empty: give one, or one for each");
  return values;
}

std::vector<Buffer> to_buffers(nb::handle given, const char* what) {
  if (!is_batch(given)) refuse_type(what, "a sequence of Buffers", given);
  std::vector<Buffer> buffers;
  for (const nb::handle item : given) {
    const Buffer* buffer = instance_of<Buffer>(item);
    if (!buffer) refuse_type(std::string{"each of "} + what, "a Buffer", item);
    buffers.push_back(*buffer);
  }
  return buffers;
}

template <auto migrate>
void migrate_one(const ManagedBuffer& self, const LocationLike& location,
                 const StreamLike& stream) {
  const Location target = to_location(location);
  const StreamArgument on{stream};
  without_gil([&] { (self.*migrate)(target, on); });
}

template <auto migrate>
void migrate_many(const StreamLike& stream, const BatchBuffers& buffers,
                  const BatchLocations& locations) {
  const StreamArgument on{stream};
  const std::vector<Buffer> batch = to_buffers(buffers, "buffers");
  const std::vector<Location> targets = one_or_each(locations, "locations", to_location);
  without_gil([&] { migrate(on, batch, targets); });
}

void copy_many(const StreamLike& stream, const BatchBuffers& sources,
               const BatchBuffers& destinations, const BatchCopyOptions& options) {
  const StreamArgument on{stream};
  const std::vector<Buffer> from = to_buffers(sources, "srcs");
  const std::vector<Buffer> to = to_buffers(destinations, "dsts");
  const std::vector<CopyOptions> each = one_or_each(options, "options", read_copy_options);
  without_gil([&] { copy_batch(on, from, to, each); });
}

void bind_managed_buffer(nb::module_& module) {
  nb::class_<ManagedBuffer, Buffer> type(
      module, "ManagedBuffer", "A Buffer of managed memory. Advice applies to whole pages.");
  refuse_construction(type, "Use ManagedMemoryResource or ManagedBuffer.from_handle.");
  type.def_static(
          "from_handle",
          [](const AddressLike& pointer, const AddressLike& size, const ResourceLike& mr,
             const AnyObject& owner, const StreamLike& stream) {
            return ManagedBuffer{buffer_from_handle(pointer, size, mr, owner, stream)};
          },
          "ptr"_a, "size"_a, "mr"_a = nb::none(), "owner"_a = nb::none(), nb::kw_only(),
          "stream"_a = nb::none(), "Wrap managed memory, as Buffer.from_handle does.")
      .def("prefetch", migrate_one<&ManagedBuffer::prefetch>, "location"_a.none(), nb::kw_only(),
           "stream"_a, "Queue moving it to a Device or a Host.")
      .def(
          "discard",
          [](const ManagedBuffer& self, const StreamLike& stream) {
            const StreamArgument on{stream};
            without_gil([&] { self.discard(on); });
          },
          nb::kw_only(), "stream"_a, "Queue giving up its contents, which are then undefined.")
      .def("discard_prefetch", migrate_one<&ManagedBuffer::discard_prefetch>, "location"_a.none(),
           nb::kw_only(), "stream"_a, "Queue both: it ends up at `location` with nothing copied.")
      .def_prop_ro(
          "last_prefetch_location",
          [](const ManagedBuffer& self) {
            return location_object(without_gil([&] { return self.last_prefetch_location(); }));
          },
          "Where it was last asked to go, or None.")
      .def_prop_rw(
          "read_mostly",
          [](const ManagedBuffer& self) { return without_gil([&] { return self.read_mostly(); }); },
          [](const ManagedBuffer& self, const AnyObject& value) {
            const bool is_on{nb::bool_{nb::handle{value}}};
            without_gil([&] { self.set_read_mostly(is_on); });
          },
          "Whether each reader gets a copy of its own.")
      .def_prop_rw(
          "preferred_location",
          [](const ManagedBuffer& self) {
            return location_object(without_gil([&] { return self.preferred_location(); }));
          },
          [](const ManagedBuffer& self, const LocationLike& given) {
            std::optional<Location> location;
            if (!given.is_none()) location = to_location(given);
            without_gil([&] { self.set_preferred_location(location); });
          },
          nb::for_setter(nb::arg().none()), "The Device or Host where it should stay, or None.")
      .def("_accessors",
           [](const ManagedBuffer& self) {
             nb::list all;
             for (const Location& each : without_gil([&] { return self.accessed_by(); })) {
               all.append(location_object(each));
             }
             return all;
           })
      .def_prop_rw(
          "accessed_by",
          [](nb::handle_t<ManagedBuffer> self) {
            return AccessorSet{
                package_attribute("cupola._memory_sets", "AccessedBySetProxy")(self)};
          },
          [](const ManagedBuffer& self, const ManyLocations& given) {
            std::vector<Location> locations;
            for (const nb::handle item : given) {
              read_option(item, "each of accessed_by", locations.emplace_back());
            }
            without_gil([&] { self.set_accessed_by(locations); });
          },
          "The devices, or the host, that keep the buffer mapped, as a set that can be changed.");
}

}  // namespace

void bind_managed(nb::module_& module) {
  bind_managed_buffer(module);
  module.def("prefetch_batch", migrate_many<prefetch_batch>, "stream"_a, "buffers"_a,
             "locations"_a.none(),
             "Queue moving managed buffers, to one location or each to its own.");
  module.def(
      "discard_batch",
      [](const StreamLike& stream, const BatchBuffers& buffers) {
        const StreamArgument on{stream};
        const std::vector<Buffer> batch = to_buffers(buffers, "buffers");
        without_gil([&] { discard_batch(on, batch); });
      },
      "stream"_a, "buffers"_a, "Queue giving up the contents of managed buffers.");
  module.def("discard_prefetch_batch", migrate_many<discard_prefetch_batch>, "stream"_a,
             "buffers"_a, "locations"_a.none(),
             "Queue a discard and a prefetch of managed buffers.");
  module.def("copy_batch", copy_many, "stream"_a, "srcs"_a, "dsts"_a, nb::kw_only(),
             "options"_a = nb::none(),
             "Queue a copy from each source to its destination, with one call of the driver.\n\n"
             "They run in any order, so no destination may overlap another buffer of the batch.");
}

}  // namespace cupola::python
