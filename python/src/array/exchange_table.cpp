// DLPack's table of C functions for StridedMemoryView, through which others skip `__dlpack__`.

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

using Managed = dlpack::ManagedTensorVersioned;

template <class Call>
int python_status(Call call) noexcept {
  const BindingsLock lock;
  try {
    call();
    return 0;
  } catch (...) {
    set_python_error();
    return -1;
  }
}

int refuse_allocation(dlpack::Tensor*, Managed**, void* context,
                      void (*report)(void*, const char*, const char*)) {
  report(context, "NotImplementedError", "a StridedMemoryView allocates nothing");
  return -1;
}

/// The consumer works on the stream that the table names, which is the legacy one.
int export_view(void* object, Managed** tensor) {
  return python_status([&] {
    const ArrayView view =
        nb::cast<const ViewObject&>(nb::handle{static_cast<PyObject*>(object)}).get();
    hand_over(view, kLegacyConsumer);
    *tensor = view.to_dlpack();
  });
}

int import_view(Managed* tensor, void** object) {
  return python_status(
      [&] { *object = nb::cast(ViewObject{ArrayView::from_dlpack(tensor)}).release().ptr(); });
}

int name_legacy_stream(dlpack::DeviceType, std::int32_t, void** stream) {
  *stream = nullptr;
  return 0;
}

}  // namespace

const ExchangeApi& own_exchange_api() {
  static const ExchangeApi table{{1, 3},
                                 nullptr,
                                 reinterpret_cast<void*>(refuse_allocation),
                                 export_view,
                                 reinterpret_cast<void*>(import_view),
                                 nullptr,
                                 name_legacy_stream};
  return table;
}

}  // namespace cupola::python
