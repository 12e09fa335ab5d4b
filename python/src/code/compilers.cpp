#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>
#include <cupola/code/linker.hpp>
#include <cupola/code/program.hpp>

#include "code/caches.hpp"
#include "code/options.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(LinkerOptionsLike, "cupola._options.LinkerOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(SourceLike, "str | bytes");

/// In Python a program is given its options when it is made.
struct ProgramObject : Program {
  ProgramOptions options;
};

template <class Options>
Options read_table_options(nb::handle given) {
  const char* name = std::is_same_v<Options, ProgramOptions> ? "ProgramOptions" : "LinkerOptions";
  return read_options<Options>(given, name, [](Options& options, auto field) {
    for_each_option(options, [&](const option::Description& option, auto& member) {
      field(option.name, member);
    });
  });
}

/// For the dataclass: each option's name, type and meaning.
template <class Options>
std::vector<std::vector<std::string_view>> describe_options() {
  std::vector<std::vector<std::string_view>> rows;
  const Options options;
  for_each_option(options, [&]<class T>(const option::Description& option, const T&) {
    const char* type = option.name == "define_macro"        ? "Macros"
                       : std::is_same_v<T, option::Files>   ? "Files"
                       : std::is_same_v<T, option::Switch>  ? "bool"
                       : std::is_same_v<T, option::Number>  ? "int"
                       : std::is_same_v<T, option::Text>    ? "Text"
                       : std::is_same_v<T, option::Numbers> ? "Numbers"
                                                            : "Texts";
    rows.push_back({option.name, type, option.meaning, option.flag});
  });
  return rows;
}

std::string lowered(std::string_view text) {
  std::string lower{text};
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

SourceType to_source_type(std::string name) {
  name = lowered(name);
  if (name == "c++") return SourceType::Cxx;
  if (name == "ptx") return SourceType::Ptx;
  if (name == "nvvm") return SourceType::Nvvm;
  throw StateError("Unsupported code_type '" + name + "': choose from c++, ptx, nvvm");
}

CompileRequest to_request(std::string_view target, nb::handle names) {
  if (PyUnicode_Check(names.ptr()) || PyBytes_Check(names.ptr())) {
    refuse_type("name_expressions", "a sequence of names", names);
  }
  CompileRequest request{.target = parse_code_type(lowered(target))};
  for (const nb::handle name : names) {
    request.name_expressions.push_back(to_text(name, "a name expression"));
  }
  return request;
}

ObjectCode compile(const ProgramObject& self, std::string_view target, const Names& names,
                   const AnyObject& logs, const AnyObject& cache) {
  CompileRequest request = to_request(target, names);
  const auto native_cache = to_cache(cache);
  request.cache = native_cache.get();
  const auto write_log = [&](const std::string& log) {
    if (!logs.is_none() && !log.empty()) logs.attr("write")(to_str(log));
  };
  try {
    ObjectCode code = without_gil([&] { return self.compile(self.options, request); });
    write_log(code.log());
    return code;
  } catch (const CompileError& error) {
    write_log(error.log());
    throw;
  }
}

/// The arguments that make the same program in another process, which may have no GPU of this kind.
nb::tuple reduce_program(const ProgramObject& self) {
  nb::dict fields;
  for_each_option(self.options, [&]<class T>(const option::Description& option, const T& value) {
    if (value != T{}) fields[to_str(option.name)] = value;
  });
  return nb::make_tuple(
      nb::type<ProgramObject>(),
      nb::make_tuple(to_bytes(self.source()), self.source_type() == SourceType::Cxx ? "c++" : "ptx",
                     fields));
}

nb::list compile_on(nb::handle executor, std::vector<CompileJob>& jobs, std::string_view target,
                    nb::handle cache) {
  nb::list tasks;
  for (CompileJob& job : jobs) {
    if (job.options.arch.empty() && job.program.source_type() == SourceType::Cxx) {
      job.options.arch = without_gil([] { return "sm_" + Device::current().arch(); });
    }
    tasks.append(
        nb::make_tuple(ProgramObject{job.program, job.options}, job.request.name_expressions));
  }
  return nb::list{
      package_attribute("cupola._batches", "compile_on")(executor, tasks, target, cache)};
}

nb::list compile_here(const std::vector<CompileJob>& jobs, const CompileAllOptions& options) {
  nb::list results;
  for (const CompileOutcome& outcome : without_gil([&] { return compile_each(jobs, options); })) {
    results.append(outcome.code ? nb::cast(*outcome.code) : to_python_exception(outcome.failure));
  }
  return results;
}

nb::typed<nb::list, AnyObject> compile_many(const nb::typed<nb::iterable, AnyObject>& programs,
                                            std::string_view target, const AnyObject& cache,
                                            std::optional<unsigned> workers,
                                            std::optional<bool> progress, const AnyObject& executor,
                                            bool return_exceptions) {
  const auto native_cache = to_cache(cache);
  std::vector<CompileJob> jobs;
  for (const nb::handle item : programs) {
    const bool has_names = PyTuple_Check(item.ptr()) && nb::len(item) == 2;
    auto [program, options] = program_with_options(has_names ? item[0] : item);
    jobs.push_back({std::move(program), std::move(options),
                    to_request(target, has_names ? nb::object{item[1]} : nb::tuple{})});
    jobs.back().request.cache = native_cache.get();
  }
  if (workers == 0U) throw ValueError("max_workers must be at least 1");
  const auto notice_ctrl_c = [](std::size_t, std::size_t) {
    if (const WithGil gil; gil) check_signals();
  };
  nb::list results = executor.is_none()
                         ? compile_here(jobs, {workers.value_or(0), progress, notice_ctrl_c})
                         : compile_on(executor, jobs, target, cache);
  for (const nb::handle result : results) {
    if (return_exceptions || !PyExceptionInstance_Check(result.ptr())) continue;
    result.attr("results") = results;
    PyErr_SetObject(result.type().ptr(), result.ptr());
    nb::raise_python_error();
  }
  return results;
}

std::optional<nb::bytes> cache_key(const ProgramObject& self, std::string_view target,
                                   const Names& names, const std::optional<nb::bytes>& extra) {
  const CompileRequest request = to_request(target, names);
  std::optional<std::string_view> digest;
  if (extra) digest.emplace(extra->c_str(), extra->size());
  const auto key = without_gil([&] { return self.cache_key(self.options, request, digest); });
  return key ? std::optional{to_bytes(*key)} : std::nullopt;
}

void bind_program(nb::module_& module) {
  const auto backend = [](const ProgramObject& self) {
    return self.source_type() == SourceType::Ptx    ? "nvJitLink"
           : self.source_type() == SourceType::Nvvm ? "NVVM"
           : self.options.compiler == "nvcc"        ? "nvcc"
                                                    : "NVRTC";
  };
  nb::class_<ProgramObject> program(module, "Program", nb::is_weak_referenceable(),
                                    "CUDA C++, PTX or NVVM IR, with the options to compile it by.");
  define_handle(program);
  program
      .def(
          "__init__",
          [](ProgramObject* self, const SourceLike& code, std::string code_type,
             const ProgramOptionsLike& options) {
            new (self)
                ProgramObject{Program{to_text(code, "code"), to_source_type(std::move(code_type))},
                              read_program_options(options)};
          },
          "code"_a, "code_type"_a, "options"_a = nb::none())
      .def_static(
          "from_file",
          [](const std::filesystem::path& path, std::string code_type,
             const ProgramOptionsLike& given) {
            const SourceType type = to_source_type(std::move(code_type));
            ProgramOptions options = read_program_options(given);
            if (options.name.empty() || options.name == "default_program") options.name = path;
            return ProgramObject{without_gil([&] { return Program::from_file(path, type); }),
                                 std::move(options)};
          },
          "path"_a, "code_type"_a = "c++", "options"_a = nb::none(),
          "Read the source from a file. Headers beside it are found, and errors name it.")
      .def("compile", compile, "target_type"_a, "name_expressions"_a = nb::tuple{},
           "logs"_a = nb::none(), nb::kw_only(), "cache"_a = nb::none(),
           "Compile to 'cubin', 'ptx' or 'ltoir'. Diagnostics are written to the file `logs`.")
      .def("cache_key", cache_key, "target_type"_a, "name_expressions"_a = nb::tuple{},
           "extra_digest"_a = nb::none(),
           "The key under which compile() caches this, or None if it would not.")
      .def_prop_ro("backend", backend, "'NVRTC', 'nvcc', 'NVVM' or 'nvJitLink'.")
      .def_prop_ro(
          "pch_status",
          [](const ProgramObject& self) -> std::optional<std::string_view> {
            constexpr std::string_view kNames[] = {"created", "not_attempted", "failed"};
            const auto status = self.pch_status();
            return status ? std::optional{kNames[static_cast<int>(*status)]} : std::nullopt;
          },
          "What became of the precompiled header that the last compile was to make.")
      .def("__reduce__", reduce_program)
      .def("__repr__", [backend](const ProgramObject& self) {
        return self.is_closed() ? nb::str("<Program closed>")
                                : nb::str("<Program backend={!r}>").format(backend(self));
      });

  module.def(
      "compile_all", compile_many, "programs"_a, "target_type"_a = "cubin", nb::kw_only(),
      "cache"_a = nb::none(), "max_workers"_a = nb::none(), "progress"_a = nb::none(),
      "executor"_a = nb::none(), "return_exceptions"_a = false,
      "Compile in worker processes, or on a concurrent.futures `executor`, and return the results "
      "in order.\n\n"
      "Each item is a Program, or a pair of one and its name expressions. A counter is shown "
      "if `progress` is true, or by default if stderr is a terminal. The earliest failure is "
      "raised once all have ended, with every "
      "program's code or exception in its `results`; with `return_exceptions` that list is "
      "returned.");
}

void bind_linker(nb::module_& module) {
  nb::class_<Linker> linker(module, "Linker", nb::is_weak_referenceable(),
                            "Joins ObjectCode of any type into one, with nvJitLink.");
  define_handle(linker);
  linker
      .def(
          "__init__",
          [](Linker* self, const nb::args& codes, const LinkerOptionsLike& options) {
            std::vector<ObjectCode> inputs;
            for (const nb::handle item : codes) {
              const auto* code = instance_of<ObjectCode>(item);
              if (!code) refuse_type("each input", "an ObjectCode", item);
              inputs.push_back(*code);
            }
            const auto chosen = read_table_options<LinkerOptions>(options);
            const Linker made = without_gil([&] { return Linker{inputs, chosen}; });
            if (stands_in_for_cuda_core)
              without_gil([&] { return made.handle(); });  // Checks the options.
            new (self) Linker{made};
          },
          "object_codes"_a, "options"_a = nb::none())
      .def_static(
          "which_backend", [] { return "nvJitLink"; }, "Always 'nvJitLink'.")
      .def(
          "link",
          [](const Linker& self, std::string_view type) {
            return self.link(parse_code_type(type));
          },
          "target_type"_a, kWithoutGil, "Link to 'cubin', or from LTO-IR to 'ptx' or 'ltoir'.")
      .def(
          "get_error_log", [](const Linker& self) { return to_str(self.error_log()); },
          "The last link's errors.")
      .def(
          "get_info_log", [](const Linker& self) { return to_str(self.info_log()); },
          "The last link's remarks.");
}

}  // namespace

std::pair<Program, ProgramOptions> program_with_options(nb::handle program) {
  const auto* object = instance_of<ProgramObject>(program);
  if (!object) refuse_type("each program", "a Program, or one with its name expressions", program);
  return {*object, object->options};
}

ProgramOptions read_program_options(nb::handle options) {
  return read_table_options<ProgramOptions>(options);
}

void bind_compilers(nb::module_& module) {
  bind_program(module);
  bind_linker(module);

  module.def("describe_program_options", describe_options<ProgramOptions>);
  module.def("describe_linker_options", describe_options<LinkerOptions>);
  module.def("program_flags", [](const AnyObject& given, bool is_for_linker) {
    const auto options = read_table_options<ProgramOptions>(given);
    return is_for_linker ? to_flags(to_linker_options(options)) : to_flags(options);
  });
  module.def("nvvm_flags", [](const AnyObject& given) {
    return to_nvvm_flags(read_table_options<ProgramOptions>(given));
  });
  module.def("linker_flags", [](const AnyObject& given) {
    return to_flags(read_table_options<LinkerOptions>(given));
  });
}

}  // namespace cupola::python
