// A stream's header, for the native codecs alone. container.py reads that of any codec.
#pragma once
#include <algorithm>
#include <array>
#include <charconv>
#include <locale>
#include <sstream>
#include <string_view>
#include <vector>

#include "codec.hpp"

namespace gpress {

constexpr std::string_view MAGIC = "GPRS";
constexpr u8 VERSION = 1;
constexpr u64 VERSION_AT = 4, LENGTH_AT = 5, BOUND_AT = 7, PREFIX_BYTES = 15, CHECKSUM_BYTES = 4;
constexpr double NO_BOUND = -1;
constexpr std::array<std::string_view, 7> METHODS = {"tiled", "fixed", "plain", "outlier", "spline", "lorenzo", "auto"};

// The little of JSON that a description of these codecs has.
class Json {
 public:
  explicit Json(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip(" \t\r\n");
    if (rest_.substr(0, token.size()) != token) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { check(accept(token)); }
  void expect_end() { check(accept("") && rest_.empty()); }
  void skip_number() { check(accept("") && skip("0123456789+-.eE")); }

  std::string_view string() {
    expect("\"");
    const std::string_view text = rest_.substr(0, rest_.find('"'));
    rest_.remove_prefix(text.size());
    expect("\"");
    return text;
  }

  bool boolean() { return accept("true") || (expect("false"), false); }

  std::vector<u64> lengths() {
    std::vector<u64> numbers;
    items("[", "]", [&] {
      accept("");
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), numbers.emplace_back());
      check(error == std::errc{} && numbers.size() <= MAX_RANK);
      rest_.remove_prefix(end - rest_.data());
    });
    return numbers;
  }

  template <class Item>
  void items(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    if (accept(close)) return;
    do item();
    while (accept(","));
    expect(close);
  }

  template <class Member>
  void members(const Member& member) {
    items("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      member(key);
    });
  }

  static void check(bool is_as_expected) { check_stream(is_as_expected, "its header is malformed"); }

 private:
  bool skip(std::string_view characters) {
    const std::size_t count = std::min(rest_.find_first_not_of(characters), rest_.size());
    rest_.remove_prefix(count);
    return count > 0;
  }

  std::string_view rest_;
};

struct Header {
  Job job{};                           // without its shape
  std::vector<u64> shape, slab_shape;  // as they are stored
  bool has_slabs = false, is_fortran_order = false;
  u64 bytes = 0, values = 1;

  Header(const u8* stream, u64 size) {
    check_stream(size >= PREFIX_BYTES + CHECKSUM_BYTES && std::equal(MAGIC.begin(), MAGIC.end(), stream),
                 "it is cut short, or is not a gpress stream");
    check_stream(stream[VERSION_AT] == VERSION, "it has the format of a later release");
    bytes = PREFIX_BYTES + load<u16>(stream + LENGTH_AT);
    check_stream(bytes + CHECKSUM_BYTES <= size, "its header is longer than the stream");
    job.bound = load<double>(stream + BOUND_AT);
    job.bound_kind = job.bound == NO_BOUND ? GPRESS_NO_BOUND : GPRESS_ABS_BOUND;
    if (job.bound == NO_BOUND) job.bound = 0;
    read_description(Json({reinterpret_cast<const char*>(stream) + PREFIX_BYTES, bytes - PREFIX_BYTES}));

    if (is_fortran_order) std::reverse(shape.begin(), shape.end());
    if (std::count(shape.begin(), shape.end(), 0)) values = 0;
    for (const u64 length : shape) {
      Json::check(values == 0 || length <= MAX_VALUES / values);
      values *= length;
    }
  }

 private:
  void read_description(Json json) {
    json.expect("[");
    const std::string_view codec = json.string();
    check_job(codec == "cuszp" || codec == "cuszi", "only streams of cuszp and cuszi can be read without Python");
    job.method = codec == "cuszp" ? GPRESS_CUSZP_TILED : GPRESS_CUSZI_SPLINE;
    json.expect(",");
    const std::string_view dtype = json.string();
    job.value_bytes = dtype == "<f4" || dtype == ">f4" ? 4 : dtype == "<f8" || dtype == ">f8" ? 8 : 0;
    check_job(job.value_bytes > 0, "only streams of float32 and float64 can be read without Python");
    json.expect(",");
    shape = json.lengths();
    json.expect(",");
    json.members([&](std::string_view key) { read_option(json, key); });
    if (json.accept(",") && !json.accept("null")) json.members([&](std::string_view key) { read_slabs(json, key); });
    if (json.accept(",")) {
      Json::check(json.string() == "pw_rel" && job.bound > 0 && job.bound < 1);
      job.bound_kind = GPRESS_PW_REL_BOUND;
      json.expect(",");
      check_job(json.accept("null"), "streams of the logarithmic wrapper can be read only from Python");
    }
    json.expect("]");
    json.expect_end();
  }

  void read_option(Json& json, std::string_view key) {
    const bool is_cuszp = job.method < GPRESS_CUSZI_SPLINE;
    if (!is_cuszp && key == "keep_sign") {
      job.switches = json.boolean() ? GPRESS_KEEP_SIGN : 0;
      return;
    }
    Json::check(key == (is_cuszp ? "mode" : "predictor"));
    const std::string_view name = json.string();
    job.method = std::find(METHODS.begin(), METHODS.end(), name == "lossless" ? "tiled" : name) - METHODS.begin();
    Json::check(job.method < METHODS.size() && is_cuszp == (job.method < GPRESS_CUSZI_SPLINE));
  }

  void read_slabs(Json& json, std::string_view key) {
    has_slabs = true;
    if (key == "slab_shape") {
      slab_shape = json.lengths();
    } else if (key == "order") {
      is_fortran_order = json.accept("\"F\"");
      if (!is_fortran_order) json.expect("\"C\"");
    } else {
      Json::check(key == "fill_values");
      json.items("[", "]", [&] { json.skip_number(); });
    }
  }
};

// With a fill value, it is that of a stream with one slab.
inline std::string write_header(const Job& job, const double* fill_value) {
  std::ostringstream json;
  json.imbue(std::locale::classic());
  json.precision(17);
  const auto write_shape = [&] {
    json << '[';
    for (u32 axis = 0; axis < job.rank; ++axis) json << (axis ? "," : "") << job.shape[axis];
    json << ']';
  };
  const bool is_cuszp = job.method < GPRESS_CUSZI_SPLINE, has_bound = job.bound_kind != GPRESS_NO_BOUND;
  json << R"([")" << (is_cuszp ? "cuszp" : "cuszi") << R"(","<f)" << job.value_bytes << R"(",)";
  write_shape();
  json << ",{" << (!is_cuszp && job.switches & GPRESS_KEEP_SIGN ? R"("keep_sign":true,)" : "");
  json << (is_cuszp ? R"("mode":")" : R"("predictor":")") << (has_bound ? METHODS[job.method] : "lossless") << R"("})";
  if (fill_value) {
    json << R"(,{"fill_values":[)" << *fill_value << R"(],"order":"C","slab_shape":)";
    write_shape();
    json << '}';
  }
  if (job.bound_kind == GPRESS_PW_REL_BOUND) json << (fill_value ? "" : ",null") << R"(,"pw_rel",null)";
  json << ']';

  std::string header(MAGIC);
  header.resize(PREFIX_BYTES);
  header += json.str();
  store(&header[VERSION_AT], VERSION);
  store(&header[LENGTH_AT], static_cast<u16>(header.size() - PREFIX_BYTES));
  store(&header[BOUND_AT], has_bound ? job.bound : NO_BOUND);
  return header;
}

}  // namespace gpress
