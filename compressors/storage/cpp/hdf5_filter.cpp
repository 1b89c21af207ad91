// The HDF5 filter. Each chunk is a gpress stream. docs/storage.md lists the parameters.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string_view>

#include "codec.hpp"

namespace gpress {
namespace {

constexpr int FILTER_ID = 47377;  // from the range that The HDF Group leaves to unregistered filters
constexpr u32 WRITE_ONCE = 4;     // beside the codec's switches
constexpr u32 FILL_MARKS = 8;     // the filter adds this switch unless the fill value is HDF5's default
constexpr u32 MOST_AXES = 6;      // h5py reads at most 16 parameters

// HDF5 keeps 32-bit numbers in the file's byte order, so a double is two of them.
struct __attribute__((packed)) Parameters {
  u32 method, switches, bound_kind;  // the user gives these and the bound
  double bound;
  double fill_value;                        // the user may give this
  u32 value_bytes, rank, shape[MOST_AXES];  // the filter adds these when a data set is made
};

constexpr std::size_t WORDS_TO_BOUND = 5, WORDS_TO_FILL = 7, PARAMETER_WORDS = sizeof(Parameters) / 4;
using Words = std::array<unsigned, PARAMETER_WORDS>;

// The switch WRITE_ONCE stays in the file, but only the process that made the data set gave that promise.
// HDF5 does not say which data set a chunk is of, so its parameters stand for it.
class Promises {
 public:
  void add(const Parameters& parameters) {
    const std::lock_guard lock(mutex_);
    given_.insert(bit_cast<Words>(parameters));
  }

  bool cover(const Parameters& parameters) {
    const std::lock_guard lock(mutex_);
    return given_.count(bit_cast<Words>(parameters)) || cover_all();
  }

  static bool cover_all() {
    const char* value = std::getenv("GPRESS_WRITE_ONCE");
    return value && std::string_view(value) == "1";
  }

 private:
  std::mutex mutex_;
  std::set<Words> given_;
};

// It is never destroyed, since HDF5 writes its cached chunks at exit.
Promises& promises() {
  static auto* const all = new Promises;
  return *all;
}

bool is_stable(const Parameters& parameters) { return parameters.method < GPRESS_CUSZI_SPLINE; }

// The HDF5 library that called us. A process can hold several, as h5py's and netCDF4's wheels each bring one, so
// none is linked. The names and constants are those of its public headers, from version 1.10 on.
class Hdf5 {
 public:
  using Id = i64;
  static constexpr unsigned MANDATORY = 0, REVERSE = 0x100;

  explicit Hdf5(const void* caller) {
    Dl_info place;
    library_ = dladdr(caller, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  }
  Hdf5(const Hdf5&) = delete;
  ~Hdf5() {
    if (library_) dlclose(library_);
  }

  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    const auto result = reinterpret_cast<Result (*)(Arguments...)>(required(name))(arguments...);
    check_job(result >= 0, "HDF5 could not describe the data set");
    return result;
  }

  Id constant(const char* name) const { return *static_cast<const Id*>(required(name)); }

  // Onto the stack of errors, from which h5py takes its exception's text.
  void report(const Outcome& outcome) const {
    using Push = int (*)(Id, const char*, const char*, unsigned, Id, Id, Id, const char*, ...);
    reporting([&](Outcome& /*outcome*/) {
      reinterpret_cast<Push>(required("H5Epush2"))(0, "gpress", "filter", 0, constant("H5E_ERR_CLS_g"),
                                                   constant("H5E_PLINE_g"), constant("H5E_CANTFILTER_g"), "gpress: %s",
                                                   outcome.message);
    });
  }

 private:
  void* required(const char* name) const {
    void* symbol = dlsym(library_ ? library_ : RTLD_DEFAULT, name);
    check_job(symbol != nullptr, "writing needs HDF5 as a shared library");
    return symbol;
  }

  void* library_;
};

// A job whose shape lives as long as it does.
struct ChunkJob {
  std::array<u64, MOST_AXES> shape{};
  Job job{};

  explicit ChunkJob(const Parameters& given) {
    check_job(given.rank <= MOST_AXES, "the filter's parameters are damaged");
    for (u32 axis = 0; axis < given.rank; ++axis) shape[axis] = given.shape[axis];
    job = {given.method,       given.switches & ~(WRITE_ONCE | FILL_MARKS),
           given.value_bytes,  given.rank,
           shape.data(),       given.bound,
           given.bound_kind,   1,
           GPRESS_BEST_VECTORS};
    succeeded(gpress_native_max_payload(&job));  // which checks it
  }
  ChunkJob(const ChunkJob&) = delete;

  u64 bytes() const { return count_values(job) * job.value_bytes; }
};

// Returns how many words there were. A tool that copies a data set gives all those of the old one.
std::size_t read_parameters(const Hdf5& hdf5, Hdf5::Id properties, Parameters& parameters) {
  Words words{};
  std::size_t count = words.size();
  unsigned flags = 0;
  const int first = hdf5.call("H5Pget_filter2", properties, 0U, &flags, &count, words.data(), std::size_t{0},
                              static_cast<char*>(nullptr), static_cast<unsigned*>(nullptr));
  check_job(first == FILTER_ID,
            "it must be the first filter, so turn shuffle, scaleoffset, deflate and fletcher32 off");
  check_job(count == WORDS_TO_BOUND || count == WORDS_TO_FILL || count == PARAMETER_WORDS,
            "the filter takes five parameters, or seven with a fill value");
  parameters = bit_cast<Parameters>(words);
  if (is_stable(parameters)) return count;
  check_job(parameters.switches & WRITE_ONCE,
            "cuszi breaks its bound if a chunk is written in parts; set the switch write_once if none will be");
  check_job(count != PARAMETER_WORDS || Promises::cover_all(),
            "cuszi would add to its error in a copy of a data set; copy it without the filter");
  return count;
}

// Whether the bound alone keeps a value, because no other one lies within it.
bool is_kept_anyway(const Parameters& parameters, double value) {
  if (!std::isfinite(value) || parameters.bound_kind == GPRESS_NO_BOUND) return true;
  const double epsilon = parameters.value_bytes == 4 ? FLT_EPSILON : DBL_EPSILON;
  return parameters.bound_kind == GPRESS_ABS_BOUND && parameters.bound < std::abs(value) * epsilon / 2;
}

// The parameters have room for one fill value.
double fill_to_protect(const Parameters& parameters, double given, double own) {
  if (is_kept_anyway(parameters, own)) return given;
  const bool same = parameters.value_bytes == 4 ? static_cast<float>(given) == static_cast<float>(own) : given == own;
  check_job(same || is_kept_anyway(parameters, given),
            "the filter keeps one fill value, but it was given another than the data set's; make them the same");
  return own;
}

// In its no-fill mode, which nccopy uses, netCDF tells HDF5 nothing of a variable's _FillValue.
void find_fill_value(const Hdf5& hdf5, Hdf5::Id properties, Parameters& parameters, std::size_t words) {
  constexpr int USER_DEFINED = 2, NEVER = 1;
  int state = 0, time = 0;
  hdf5.call("H5Pfill_value_defined", properties, &state);
  hdf5.call("H5Pget_fill_time", properties, &time);
  check_job(state == USER_DEFINED || time != NEVER || words != WORDS_TO_BOUND,
            "the data set is in no-fill mode, so give the filter its _FillValue; give NaN only if it has none");
  if (words == WORDS_TO_FILL) parameters.switches |= FILL_MARKS;
  const double given = parameters.fill_value;
  check_job(parameters.value_bytes == 8 || !std::isfinite(given) || std::abs(given) <= FLT_MAX,
            "the fill value is too large for float32");
  if (state != USER_DEFINED) return;
  double own = 0;
  hdf5.call("H5Pget_fill_value", properties, hdf5.constant("H5T_NATIVE_DOUBLE_g"), static_cast<void*>(&own));
  parameters.fill_value = parameters.switches & FILL_MARKS ? fill_to_protect(parameters, given, own) : own;
  parameters.switches |= FILL_MARKS;
}

void describe_chunks(const Hdf5& hdf5, Hdf5::Id properties, Hdf5::Id type) {
  Parameters parameters{};
  const std::size_t given = read_parameters(hdf5, properties, parameters);
  const auto has_type = [&](const char* name) { return hdf5.call("H5Tequal", type, hdf5.constant(name)) > 0; };
  parameters.value_bytes = has_type("H5T_IEEE_F32LE_g") ? 4 : has_type("H5T_IEEE_F64LE_g") ? 8 : 0;
  check_job(parameters.value_bytes > 0, "the data set's type is not little-endian float32 or float64");
  find_fill_value(hdf5, properties, parameters, given);

  std::array<u64, 32> chunk{};
  const u32 rank = hdf5.call("H5Pget_chunk", properties, static_cast<int>(chunk.size()), chunk.data());
  parameters.rank = std::min(rank, MOST_AXES);
  const u32 folded = rank - parameters.rank;  // the leading axes count as one
  for (u32 axis = 0; axis < folded; ++axis) chunk[folded] *= chunk[axis];
  for (u32 axis = 0; axis < parameters.rank; ++axis) {
    check_job(chunk[folded + axis] >> 32 == 0, "a chunk is too long");
    parameters.shape[axis] = chunk[folded + axis];
  }
  const ChunkJob checked(parameters);
  if (!is_stable(parameters)) promises().add(parameters);

  // With an optional filter, which is h5py's default, HDF5 would pass over an error in silence.
  const auto words = bit_cast<Words>(parameters);
  hdf5.call("H5Pmodify_filter", properties, FILTER_ID, Hdf5::MANDATORY, words.size(), words.data());
}

// In place of a refusal: HDF5 often writes a chunk only on closing, where an error loses the file's other changes.
Parameters without_loss(Parameters parameters) {
  static std::once_flag warned;
  std::call_once(warned, [] {
    std::fputs(
        "gpress: these chunks are stored without loss, since write_once was the promise of the program that made the "
        "data set; set GPRESS_WRITE_ONCE=1 if this one writes only whole chunks of original values\n",
        stderr);
  });
  parameters.method = GPRESS_CUSZP_TILED;
  parameters.switches = 0;
  parameters.bound_kind = GPRESS_NO_BOUND;
  parameters.bound = 0;
  return parameters;
}

// These two return new memory, and its size as `payload_bytes`.
void* encode_chunk(const Parameters& parameters, const void* values, u64 bytes, Outcome& outcome) {
  const ChunkJob chunk(is_stable(parameters) || promises().cover(parameters) ? parameters : without_loss(parameters));
  check_job(bytes == chunk.bytes(), "a chunk has another size than its data set's");
  const double fill_value = parameters.fill_value;
  void* stream = nullptr;
  outcome = succeeded(gpress_stream_encode(&chunk.job, values, &fill_value, parameters.switches & FILL_MARKS, &stream));
  return stream;
}

void* decode_chunk(const Parameters& parameters, const void* stream, u64 bytes, Outcome& outcome) {
  outcome.payload_bytes = ChunkJob(parameters).bytes();
  std::unique_ptr<void, void (*)(void*)> values(std::malloc(outcome.payload_bytes), std::free);
  if (!values) throw std::bad_alloc();
  succeeded(gpress_stream_decode(stream, bytes, 1, values.get(), outcome.payload_bytes));
  return values.release();
}

int set_local(Hdf5::Id properties, Hdf5::Id type, Hdf5::Id /*space*/) {
  const Hdf5 hdf5(__builtin_return_address(0));
  const Outcome outcome = reporting([&](Outcome& /*outcome*/) { describe_chunks(hdf5, properties, type); });
  if (outcome.status == GPRESS_NATIVE_OK) return 0;
  std::fprintf(stderr, "gpress: %s\n", outcome.message);  // netCDF shows nothing of HDF5's errors
  hdf5.report(outcome);
  return -1;
}

std::size_t filter(unsigned flags, std::size_t count, const unsigned* words, std::size_t bytes, std::size_t* capacity,
                   void** buffer) {
  const Outcome outcome = reporting([&](Outcome& own) {
    check_job(count == PARAMETER_WORDS, "the filter's parameters are damaged, or of a later release");
    void* result = (flags & Hdf5::REVERSE ? decode_chunk : encode_chunk)(load<Parameters>(words), *buffer, bytes, own);
    std::free(*buffer);
    *buffer = result;
  });
  if (outcome.status == GPRESS_NATIVE_OK) return *capacity = outcome.payload_bytes;
  // While a filter runs, recent versions of HDF5 drop what is pushed onto their stack of errors.
  std::fprintf(stderr, "gpress: a chunk cannot be %s: %s\n", flags & Hdf5::REVERSE ? "read" : "written",
               outcome.message);
  return 0;
}

// H5Z_class2_t
const struct {
  int version = 1, id = FILTER_ID;
  unsigned can_encode = 1, can_decode = 1;
  const char* name = "gpress";
  const void* can_apply = nullptr;
  decltype(&set_local) on_creating = set_local;
  decltype(&filter) on_chunk = filter;
} FILTER_CLASS;

}  // namespace
}  // namespace gpress

extern "C" {
GPRESS_NATIVE_EXPORT int H5PLget_plugin_type() { return 0; }  // a filter
GPRESS_NATIVE_EXPORT const void* H5PLget_plugin_info() { return &gpress::FILTER_CLASS; }
}
