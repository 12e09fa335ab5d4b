#include <algorithm>

#include "code/options.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(Awaitable, "collections.abc.Coroutine[typing.Any, typing.Any, None]");
using ErrorCallable = nb::typed<nb::callable, nb::object(std::optional<AnyObject>)>;

void check_timeout(std::optional<double> seconds) {
  if (seconds && !(*seconds >= 0)) throw ValueError("timeout must be None, or at least 0 seconds");
}

/// In slices, between which Ctrl-C is noticed.
void sync_within(const Event& event, double seconds) {
  using Seconds = std::chrono::duration<double>;
  constexpr double kSlice = 0.02;
  const auto start = std::chrono::steady_clock::now();
  for (double left = seconds; left > kSlice;
       left = seconds - Seconds{std::chrono::steady_clock::now() - start}.count()) {
    if (without_gil([&] { return event.wait_for(std::chrono::milliseconds{20}); })) return;
    check_signals();
  }
  const Seconds rest = Seconds{seconds} - (std::chrono::steady_clock::now() - start);
  const auto last = std::chrono::duration_cast<std::chrono::nanoseconds>(std::max(rest, Seconds{}));
  if (!without_gil([&] { return event.wait_for(last); })) {
    throw TimeoutError(
        nb::cast<std::string>(nb::str("the work was not done within {} s").format(seconds)));
  }
}

Notification to_notification(nb::handle function) {
  return [held = hold(function)](const std::exception_ptr& failure) {
    if (const WithGil gil; gil)
      call_reporting_errors(held_object(held), to_python_exception(failure));
  };
}

template <class Waitable>
void define_waits(nb::class_<Waitable>& type) {
  type.def(
      "sync",
      [](const Waitable& self, std::optional<double> timeout) {
        check_timeout(timeout);
        if (!timeout) return without_gil([&] { self.sync(); });
        if constexpr (std::is_same_v<Waitable, Event>) {
          sync_within(self, *timeout);
        } else {
          if (self.is_capturing()) throw StateError("cannot wait on a capturing stream");
          sync_within(without_gil([&] { return self.record(); }), *timeout);
        }
      },
      "timeout"_a = nb::none(),
      "Wait for the work, or raise TimeoutError after `timeout` seconds. Ctrl-C ends the wait.");
  type.def(
      "wait_async",
      [](const Waitable& self, std::optional<double> timeout) {
        check_timeout(timeout);
        if (is_exiting())
          return Awaitable{
              package_attribute("cupola._waiting", "wait_in_place")(Waitable{self}, timeout)};
        Completion completion = without_gil([&] { return self.completion(); });
        return Awaitable{package_attribute("cupola._waiting", "wait")(completion, timeout)};
      },
      "timeout"_a = nb::none(),
      "A coroutine that ends with the work queued before this call, and raises if that failed.");
  type.def_prop_ro("is_done", &Waitable::is_done, kWithoutGil, "Whether the work has finished.");
  type.def_prop_ro("context", &Waitable::context, kWithoutGil, "The context that it belongs to.");
  type.def_prop_ro(
      "device",
      [](const Waitable& self) {
        return device_object(without_gil([&] { return self.device(); }));
      },
      "The device that it belongs to.");
}

void bind_event(nb::class_<Event>& event) {
  refuse_construction(event, "Use Stream.record or Device.create_event.");
  define_handle(event);
  define_waits(event);
  define_equality(event, [](const Event& self) { return self.handle(); });
  event
      .def(
          "__sub__", [](const Event& end, const Event& start) { return (end - start).count(); },
          nb::is_operator(), kWithoutGil, "The device time since another event, in milliseconds.")
      .def_prop_ro(
          "is_timing_enabled", [](const Event& self) { return self.options().timing_enabled; },
          "Whether it can be subtracted.")
      .def_prop_ro(
          "is_blocking_sync", [](const Event& self) { return self.options().blocking_sync; },
          "Whether sync() sleeps instead of spinning.")
      .def_prop_ro(
          "is_ipc_enabled", [](const Event& self) { return self.options().ipc_enabled; },
          "Whether another process can open it.")
      .def("__repr__", repr_with_handle);
}

nb::object record(const Stream& self, nb::handle event, const EventOptionsLike& options) {
  if (event.is_none()) {
    const EventOptions chosen = read_event_options(options);
    return nb::cast(without_gil([&] { return self.record(chosen); }));
  }
  const auto existing = copy_of<Event>(event);
  if (!existing) refuse_type("event", "an Event", event);
  without_gil([&] { self.record(*existing); });
  return nb::borrow(event);
}

void wait_for_other(const Stream& self, const AnyObject& other) {
  if (const auto event = copy_of<Event>(other)) return without_gil([&] { self.wait(*event); });
  if (!nb::hasattr(other, "__cuda_stream__")) {
    throw ValueError("only an Event, a Stream or an object with __cuda_stream__ can be waited for");
  }
  const StreamArgument stream{other};
  without_gil([&] { self.wait(static_cast<const Stream&>(stream)); });
}

void bind_stream(nb::class_<Stream>& stream) {
  refuse_construction(stream, "Use Device.create_stream or Stream.from_handle.");
  define_handle(stream);
  define_waits(stream);
  define_equality(stream, [](const Stream& self) {
    return std::max<std::uintptr_t>(std::uintptr_t(self.handle()), 1);
  });
  stream
      .def_static(
          "from_handle",
          [](const AddressLike& handle) {
            auto* native = to_handle<CUstream_st*>(handle);
            return without_gil([native] { return Stream::borrow(native); });
          },
          "handle"_a, "Wrap a CUstream that someone else keeps alive.")
      .def("record", record, "event"_a = nb::none(), "options"_a = nb::none(),
           nb::sig("def record(self, event: Event | None = None, options: "
                   "cupola._options.EventOptions | dict[str, typing.Any] | None = None) -> Event"),
           "Mark the end of the work queued so far, with `event` or a new one, and return it.")
      .def("wait", wait_for_other, "event_or_stream"_a,
           "Order later work after an event, or after what another stream holds now.")
      .def(
          "notify",
          [](const Stream& self, const ErrorCallable& function) {
            Notification notification = to_notification(function);
            without_gil([&] { self.notify(std::move(notification)); });
          },
          "fn"_a,
          "Call `fn(error)` on a worker thread once the work queued so far has ended.\n\n"
          "`error` is None, or why the work failed. `fn` may call CUDA, and holds up nothing.")
      .def("__cuda_stream__",
           [](const Stream& self) {
             if (self.is_closed()) throw StateError("Stream has been closed");
             return nb::make_tuple(0, std::uintptr_t(self.handle()));
           })
      .def_prop_ro("is_nonblocking", &Stream::is_nonblocking, kWithoutGil,
                   "Whether its work may overlap the legacy default stream's.")
      .def_prop_rw("orders_arrays", &Stream::orders_arrays, &Stream::set_orders_arrays,
                   "Whether work on another library's array waits for that library's stream, and "
                   "has that stream wait in turn. Set it to False only to order them by hand.")
      .def_prop_ro("priority", &Stream::priority, kWithoutGil, "Lower numbers run first.")
      .def_prop_ro("is_capturing", &Stream::is_capturing, kWithoutGil,
                   "Whether its work is being recorded into a graph.")
      .def("__repr__", repr_with_handle);
}

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<Completion>(module, "Completion", "What wait_async waits for.")
      .def("then", [](const Completion& self, const ErrorCallable& function) {
        self.then(to_notification(function));
      });

  nb::class_<Event> event(module, "Event", nb::is_weak_referenceable(), nb::pooled(),
                          "A point in a stream's work.");
  nb::class_<Stream> stream(module, "Stream", nb::is_weak_referenceable(),
                            "An in-order queue of work on one device.");
  bind_event(event);
  bind_stream(stream);

  module.attr("LEGACY_DEFAULT_STREAM") = Stream::legacy_default();
  module.attr("PER_THREAD_DEFAULT_STREAM") = Stream::per_thread_default();
}

}  // namespace cupola::python
