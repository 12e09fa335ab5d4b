#include "code/caches.hpp"

#include <nanobind/stl/filesystem.h>

namespace cupola::python {
namespace {

/// A cache written in Python. It holds what `ObjectCode.serialize` gives.
class PythonCache final : public ProgramCache {
 public:
  explicit PythonCache(nb::handle mapping) : mapping_(mapping) {}

  void store(std::string_view key, const ObjectCode& code) override {
    write(key, code.serialize());
  }
  std::optional<ObjectCode> find(std::string_view key) override {
    const auto bytes = read(key);
    return bytes ? std::optional{ObjectCode::deserialize(*bytes)} : std::nullopt;
  }

  std::optional<std::string> read(std::string_view key) override {
    return ask([&]() -> std::optional<std::string> {
      const nb::object value = mapping_.attr("get")(to_bytes(key));
      return value.is_none() ? std::nullopt : std::optional{std::string{BytesView{value}.text()}};
    });
  }
  void write(std::string_view key, std::string_view value) override {
    ask([&] { mapping_[to_bytes(key)] = to_bytes(value); });
  }
  bool erase(std::string_view key) override {
    if (!read(key)) return false;
    ask([&] { nb::del(mapping_[to_bytes(key)]); });
    return true;
  }
  void clear() override {
    ask([&] { mapping_.attr("clear")(); });
  }
  std::size_t size() override {
    return ask([&] { return nb::len(mapping_); });
  }

 private:
  template <class Call>
  static auto ask(Call call) -> decltype(call()) {
    const WithGil gil;
    if (!gil) throw StateError("the interpreter is exiting");
    try {
      return call();
    } catch (const nb::python_error& error) {
      // A compile ignores its cache's failures, but must not swallow Ctrl-C with them.
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      throw;
    }
  }

  nb::handle mapping_;
};

template <class Use>
auto with_key(Use use) {
  return [use](ProgramCache& self, const AnyObject& key) {
    const std::string text = to_text(key, "a cache key");
    return without_gil([&] { return use(self, text); });
  };
}

}  // namespace

std::shared_ptr<ProgramCache> to_cache(nb::handle cache) {
  if (cache.is_none()) return nullptr;
  if (auto* native = instance_of<ProgramCache>(nb::getattr(cache, "_direct", nb::none()))) {
    return {Owner{}, native};
  }
  if (!nb::hasattr(cache, "get") || !nb::hasattr(cache, "__setitem__")) {
    refuse_type("cache", "a ProgramCacheResource", cache);
  }
  return std::make_shared<PythonCache>(cache);
}

void bind_caches(nb::module_& module) {
  nb::class_<ProgramCache>(module, "Cache")
      .def("get",
           [](ProgramCache& self, const AnyObject& key) -> std::optional<nb::bytes> {
             const auto bytes = with_key(std::mem_fn(&ProgramCache::find_bytes))(self, key);
             return bytes ? std::optional{to_bytes(*bytes)} : std::nullopt;
           })
      .def("put",
           [](ProgramCache& self, const AnyObject& key, const AnyObject& value) {
             const std::string text = to_text(key, "a cache key");
             if (const auto* code = instance_of<ObjectCode>(value)) {
               return without_gil([&] { self.store(text, *code); });
             }
             const BytesView view{value};
             without_gil([&] { self.write(text, view.text()); });
           })
      .def("erase", with_key(std::mem_fn(&ProgramCache::erase)))
      .def("clear", &ProgramCache::clear, kWithoutGil)
      .def("size", &ProgramCache::size, kWithoutGil);

  using Limit = std::optional<std::size_t>;
  nb::class_<InMemoryProgramCache, ProgramCache>(module, "MemoryCache")
      .def(
          "__init__",
          [](InMemoryProgramCache* self, Limit limit) { new (self) InMemoryProgramCache{{limit}}; },
          "max_size_bytes"_a.none());
  nb::class_<FileStreamProgramCache, ProgramCache>(module, "FileCache")
      .def(
          "__init__",
          [](FileStreamProgramCache* self, const std::optional<std::filesystem::path>& folder,
             Limit limit) {
            new (self) FileStreamProgramCache{
                folder ? *folder : FileStreamProgramCache::default_folder(), {limit}};
          },
          "path"_a.none(), "max_size_bytes"_a.none())
      .def_prop_ro("path", &FileStreamProgramCache::folder);
}

}  // namespace cupola::python
