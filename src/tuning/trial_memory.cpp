#include "tuning/trial_memory.hpp"

#include <algorithm>

#include "core/failure.hpp"
#include "core/numbers.hpp"
#include "launch/packing.hpp"
#include "launch/view_arguments.hpp"

namespace cupola::detail {
namespace {

constexpr const char* kCheckingKernels = R"(
template <class T> __device__ double widen(T value) { return float(value); }
__device__ double widen(double value) { return value; }
#define FOR_EACH(i) for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

template <class T>
__global__ void sum_magnitudes(const T*, const T* expected, size_t n, double, double, void* sum) {
  double own = 0;
  FOR_EACH(i) own += isfinite(widen(expected[i])) ? fabs(widen(expected[i])) : 0;
  atomicAdd((double*)sum, own);
}

template <class T>
__global__ void first_difference(const T* got, const T* expected, size_t n, double rtol, double atol, void* first) {
  FOR_EACH(i) {
    const double a = widen(got[i]), b = widen(expected[i]);
    if (a == b || (isnan(a) && isnan(b)) || (isfinite(b) && fabs(a - b) <= atol + rtol * fabs(b))) continue;
    atomicMin((unsigned long long*)first, i);
    return;
  }
}
)";

constexpr std::uint64_t kNoDifference = UINT64_MAX;

/// Room for a different order of summation, and no more.
double default_rtol(DType type) {
  if (type == DType::Float64) return 1e-9;
  if (type == DType::Float32) return 1e-4;
  if (type == DType::Float16) return 1e-2;
  return type == DType::BFloat16 ? 3e-2 : 0.25;
}

bool is_writable(const Parameter& parameter) {
  const std::string& type = parameter.type_name;
  return parameter.kind == Parameter::Kind::View ? type.find(" const,") == type.npos
                                                 : !type.ends_with(" const*");
}

DType element_type(DType compared_as) {
  return compared_as == DType::Unknown ? DType::UInt8 : compared_as;
}

}  // namespace

TrialMemory::TrialMemory(Arguments arguments, Stream stream, const TuneOptions& options)
    : arguments_(arguments),
      stream_(std::move(stream)),
      options_(options),
      word_(sizeof(std::uint64_t), stream_),
      checks_(kCheckingKernels, {.compile = {.arch = "sm_" + stream_.device().arch()},
                                 .cache = options.module.cache}) {
  stream_.device().sync();
  for (std::size_t i = 0; i < arguments.list.size(); ++i) {
    const Argument& argument = arguments.list[i];
    std::optional<Buffer> live;
    if (buffer_in(argument)) live = *buffer_in(argument);
    if (array_in(argument)) {
      ArrayRef spanned = *array_in(argument);
      spanned.size = reach_of(spanned);
      live = retain_array(spanned);
    }
    if (!live || live->size() == 0) continue;
    const DType part = component_of(argument.dtype);
    regions_.push_back({i, *live, is_floating(part) ? part : DType::Unknown,
                        std::max<std::size_t>(size_of(argument.dtype), 1), copy_of(*live)});
  }
  for (const std::size_t position : options.checked) {
    if (position >= arguments.list.size() ||
        (!buffer_in(arguments.list[position]) && !array_in(arguments.list[position]))) {
      fail<ValueError>("the argument at index {} cannot be checked: it is no buffer or array",
                       position);
    }
  }
  stream_.sync();
}

Buffer TrialMemory::copy_of(const Buffer& buffer) const {
  Buffer copy{buffer.size(), stream_};
  copy.copy_from(buffer, stream_);
  return copy;
}

void TrialMemory::require_restorable(const Signature& signature) const {
  for (std::size_t i = 0; i < std::min(arguments_.list.size(), signature.parameters.size()); ++i) {
    const Argument& argument = arguments_.list[i];
    const Parameter& parameter = signature.parameters[i];
    const bool is_bare = !buffer_in(argument) && !array_in(argument) && argument.bits[0] != 0;
    if (is_bare && parameter.kind == Parameter::Kind::Pointer && is_writable(parameter)) {
      fail<TypeError>(
          "{}: argument {} is a bare address, whose memory can be neither checked nor restored: "
          "pass a buffer or an array",
          signature.name(), i + 1);
    }
  }
}

bool TrialMemory::can_be_written(const Signature& signature) const {
  return std::ranges::any_of(regions_, [&](const Region& each) {
    return is_writable(signature.parameters.at(each.position));
  });
}

void TrialMemory::restore(const Stream& stream, const Signature* signature) const {
  for (const Region& region : regions_) {
    if (!signature || is_writable(signature->parameters.at(region.position)))
      region.live.copy_from(region.initial, stream);
  }
}

std::uint64_t TrialMemory::reduce(const char* kernel, const Region& region,
                                  std::uint64_t start) const {
  constexpr std::size_t kMostThreads = 1 << 16;
  const DType type = element_type(region.compared_as);
  const std::size_t count = region.live.size() / size_of(type);
  word_.fill(static_cast<std::uint8_t>(start), stream_);
  launch(stream_, LaunchConfig::cover(std::min(count, kMostThreads)),
         checks_.kernel(fmt::format("{}<{}>", kernel, info_of(type).cxx_name), stream_.device()),
         region.live, *region.expected, count, region.rtol, region.atol, word_);
  word_.copy_to(std::as_writable_bytes(std::span{&start, 1}), stream_);
  return start;
}

void TrialMemory::expect_present_contents() {
  for (Region& region : regions_) {
    if (!options_.checked.empty() && std::ranges::count(options_.checked, region.position) == 0)
      continue;
    region.expected = copy_of(region.live);
    if (region.compared_as == DType::Unknown) continue;
    region.rtol = options_.rtol.value_or(default_rtol(region.compared_as));
    const auto count =
        static_cast<double>(region.live.size()) / static_cast<double>(size_of(region.compared_as));
    region.atol =
        options_.atol
            ? *options_.atol
            : region.rtol * std::bit_cast<double>(reduce("sum_magnitudes", region, 0)) / count;
  }
  has_expectation_ = true;
}

std::string TrialMemory::find_difference(const Signature& signature) const {
  for (const Region& region : regions_) {
    if (!region.expected ||
        (options_.checked.empty() && !is_writable(signature.parameters.at(region.position))))
      continue;
    const std::uint64_t first = reduce("first_difference", region, kNoDifference);
    if (first == kNoDifference) continue;

    const DType given = arguments_.list[region.position].dtype;
    const DType shown = given == DType::Unknown ? DType::UInt8 : component_of(given);
    const std::size_t offset =
        first * size_of(element_type(region.compared_as)) / size_of(shown) * size_of(shown);
    const auto value_in = [&](const Buffer& buffer) {
      std::byte bytes[8];
      buffer.slice(offset, size_of(shown)).copy_to(std::span{bytes, size_of(shown)}, stream_);
      return static_cast<double>(load_number(shown, bytes).real);
    };
    return fmt::format(
        "argument {} has {:.8g} for {:.8g} at {} {}{}", region.position + 1, value_in(region.live),
        value_in(*region.expected), given == DType::Unknown ? "byte" : "element",
        offset / region.item_size,
        given == DType::Unknown ? "; only a typed array is allowed rounding errors" : "");
  }
  return {};
}

}  // namespace cupola::detail
