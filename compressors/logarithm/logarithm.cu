// The logarithmic transform. cpu.py says the same in NumPy, and layout.py has the constants.
// A warp takes a chunk of 1024 items, 32 at a time, and lane i holds word i of each of the chunk's masks.
#include "warp.cuh"

using i64 = long long;
constexpr u32 CHUNK = 1024, SAMPLES = 4096, LONGEST_BRIDGE = 3;
constexpr u64 SAMPLE_STRIDE = 2654435761;

template <class Real> struct Float;
template <> struct Float<float> {
  using Bits = u32;
  static constexpr int FRACTION_BITS = 23, MAX_EXPONENT = 127, TERMS = 8;
  static DEVICE float from(u32 bits) { return __uint_as_float(bits); }
  static DEVICE u32 bits(float value) { return __float_as_uint(value); }
};
template <> struct Float<double> {
  using Bits = u64;
  static constexpr int FRACTION_BITS = 52, MAX_EXPONENT = 1023, TERMS = 14;
  static DEVICE double from(u64 bits) { return __longlong_as_double(bits); }
  static DEVICE u64 bits(double value) { return __double_as_longlong(value); }
};
template <class Real> using Bits = typename Float<Real>::Bits;
template <class Real> constexpr Bits<Real> SIGN = Bits<Real>(1) << (8 * sizeof(Real) - 1);
template <class Log> struct Series { Log terms[Float<Log>::TERMS]; };

template <class Real>
DEVICE Bits<Real> power_of_two(int exponent) {
  return Bits<Real>(exponent + Float<Real>::MAX_EXPONENT) << Float<Real>::FRACTION_BITS;
}

// As frexp gives it, for a normal magnitude.
template <class Real>
DEVICE int exponent_of(Bits<Real> size) {
  return int(size >> Float<Real>::FRACTION_BITS) - Float<Real>::MAX_EXPONENT + 1;
}

DEVICE u64 own_chunk() { return u64(blockIdx.x) * (blockDim.x / 32) + warp(); }
DEVICE u64 chunks_in(u64 count) { return (count + CHUNK - 1) / CHUNK; }
DEVICE bool own_bit(u32 word) { return word >> lane() & 1; }

// The last lane before this one that has its bit set, or `otherwise`.
DEVICE u32 last_before(u32 lanes, u32 otherwise) {
  const u32 earlier = lanes & ((1u << lane()) - 1);
  return earlier ? highest_one(earlier) : otherwise;
}

// Where a chunk's mask differs from the bit before, and back.
DEVICE u32 to_changes(u32 word) { return word ^ (word << 1 | (lanes_where(word >> 31) << 1 >> lane() & 1)); }
DEVICE u32 from_changes(u32 word) {
  for (int distance = 1; distance < 32; distance *= 2) word ^= word << distance;
  return rank_among(lanes_where(word >> 31)) & 1 ? ~word : word;
}

// --- From values to logarithms and marks, and back.

// One block of 1024 threads.
template <class Real>
DEVICE void find_centre(const Bits<Real>* values, u64 count, i64* centre) {
  constexpr int TOP = Float<Real>::MAX_EXPONENT;
  __shared__ u32 sums[32], counts[32];
  u32 sum = 0, found = 0;
  for (u64 i = threadIdx.x; i < SAMPLES; i += blockDim.x) {
    const int exponent = exponent_of<Real>(values[i * SAMPLE_STRIDE % count] & ~SIGN<Real>);
    if (exponent > 1 - TOP && exponent <= TOP + 1) sum += exponent + TOP, ++found;
  }
  sum = warp_sum(sum), found = warp_sum(found);
  if (lane() == 0) sums[threadIdx.x / 32] = sum, counts[threadIdx.x / 32] = found;
  __syncthreads();
  sum = warp_sum(sums[lane()]), found = warp_sum(counts[lane()]);
  if (threadIdx.x == 0) *centre = found ? int(sum / found) - TOP : 0;
}

template <class Real, class Log>
DEVICE void take_logs(const Bits<Real>* __restrict__ values, u64 count, const i64* stored_centre, int reach,
                      Log* __restrict__ logs, u32* marks) {
  constexpr int TOP = Float<Real>::MAX_EXPONENT, AHEAD = 8;
  const u64 chunk = own_chunk(), chunks = chunks_in(count), first = chunk * CHUNK + lane();
  if (chunk >= chunks) return;
  const int centre = *stored_centre;
  const auto low = power_of_two<Real>(max(1 - TOP, centre - reach));
  const auto high = power_of_two<Real>(min(TOP, centre + reach));
  u32 own_signs = 0, own_holes = 0, own_literals = 0;
  Bits<Real> last_hole = 0;
  for (u32 start = 0; start < 32; start += AHEAD) {
    Bits<Real> loaded[AHEAD];  // the votes below would keep one load in flight at a time
#pragma unroll
    for (u32 k = 0; k < AHEAD; ++k) {
      const u64 i = first + 32 * (start + k);
      loaded[k] = i < count ? values[i] : 0;
    }
#pragma unroll
    for (u32 k = 0; k < AHEAD; ++k) {
      const u64 i = first + 32 * (start + k);
      const auto size = loaded[k] & ~SIGN<Real>;
      const bool is_coded = size >= low && size < high, is_hole = !is_coded && i < count;
      const Real fraction = Float<Real>::from((size & (power_of_two<Real>(1 - TOP) - 1)) | power_of_two<Real>(-1));
      Log log = is_coded ? log2(Log(fraction)) + Log(exponent_of<Real>(size) - centre) : 0;
      const u32 signs = lanes_where(loaded[k] != size), holes = lanes_where(is_hole);
      u32 literals = 0;
      if (holes) {
        const u32 coded = lanes_where(is_coded), previous = last_before(holes, lane());
        const auto before = from_lane(size, previous);
        literals = lanes_where(is_hole && size != (previous == lane() ? last_hole : before));
        last_hole = from_lane(size, highest_one(holes));
        const Log neighbour = from_lane(log, last_before(coded, coded ? __ffs(coded) - 1 : 0));
        if (is_hole && __popc(holes) <= LONGEST_BRIDGE * __popc(holes & ~(holes << 1))) log = neighbour;
      }
      if (i < count) logs[i] = log;
      if (lane() == start + k) own_signs = signs, own_holes = holes, own_literals = literals;
    }
  }
  marks += 32 * chunk + lane();
  marks[0] = to_changes(own_signs), marks[32 * chunks] = to_changes(own_holes);
  marks[64 * chunks] = own_literals;
}

// By sums and products alone, which every machine rounds alike.
template <class Real, class Log>
DEVICE Real power(Log log, int centre, const Series<Log>& series) {
  const Log least = 1 - Float<Real>::MAX_EXPONENT - centre, most = Float<Real>::MAX_EXPONENT - centre;
  log = log > least ? fmin(log, most) : least;
  const Log whole = rint(log), fraction = log - whole;
  Log result = series.terms[0];
#pragma unroll
  for (int k = 1; k < Float<Log>::TERMS; ++k) result = result * fraction + series.terms[k];
  return Real(result * Float<Log>::from(power_of_two<Log>(int(whole) + centre)));
}

// Without `marked`, every value is positive and coded. `starts` are the chunks' first literals.
template <class Real, class Log>
DEVICE void take_powers(const Log* __restrict__ logs, u64 count, int centre, int marked, const u32* marks,
                        const u64* starts, const Bits<Real>* literals, u64 literal_count,
                        const Series<Log>& series, Bits<Real>* __restrict__ values) {
  constexpr int AHEAD = 8;
  const u64 chunk = own_chunk(), chunks = chunks_in(count), first = chunk * CHUNK + lane();
  if (chunk >= chunks) return;
  u32 own_signs = 0, own_holes = 0, own_literals = 0, rank = 0;
  if (marked) {
    marks += 32 * chunk + lane();
    own_signs = from_changes(marks[0]), own_holes = from_changes(marks[32 * chunks]);
    own_literals = marks[64 * chunks];
  }
  const bool has_holes = any_lane(own_holes);
  for (u32 start = 0; start < 32; start += AHEAD) {
    Log loaded[AHEAD];
#pragma unroll
    for (u32 k = 0; k < AHEAD; ++k) {
      const u64 i = first + 32 * (start + k);
      loaded[k] = i < count ? logs[i] : 0;
    }
#pragma unroll
    for (u32 k = 0; k < AHEAD; ++k) {
      const u64 i = first + 32 * (start + k);
      auto bits = Float<Real>::bits(power<Real>(loaded[k], centre, series));
      if (has_holes) {
        const u32 word = from_lane(own_literals, start + k), own = rank + rank_among(word) + own_bit(word);
        rank += __popc(word);
        if (own_bit(from_lane(own_holes, start + k))) {
          const u64 place = own ? starts[chunk] + own - 1 : literal_count;
          bits = place < literal_count ? literals[place] : 0;
        }
      }
      if (own_bit(from_lane(own_signs, start + k))) bits |= SIGN<Real>;
      if (i < count) values[i] = bits;
    }
  }
}

// --- Keeping only the items that a mask names. Masks are padded with zeros to whole chunks.

extern "C" __global__ void mask_nonzero(const u8* bytes, u64 count, u32* mask) {
  const u64 chunk = own_chunk();
  if (chunk >= chunks_in(count)) return;
  const u32* words = reinterpret_cast<const u32*>(bytes + chunk * CHUNK) + 8 * lane();
  u32 own = 0;
#pragma unroll
  for (u32 i = 0; i < 32; ++i) own |= u32((words[i / 4] >> 8 * (i % 4) & 0xff) != 0) << i;
  mask[32 * chunk + lane()] = own;
}

extern "C" __global__ void count_chunks(const u32* mask, u64 count, u64* starts) {
  const u64 chunk = own_chunk();
  if (chunk >= chunks_in(count)) return;
  const u32 named = warp_sum(__popc(mask[32 * chunk + lane()]));
  if (lane() == 0) starts[chunk] = named;
}

// Turns the counts into starts. One block of 1024 threads.
extern "C" __global__ void __launch_bounds__(1024) place_chunks(u64* starts, u64 count, u64* total) {
  constexpr u32 RUN = 8;
  __shared__ u32 sums[32];
  const u64 chunks = chunks_in(count);
  u64 done = 0;
  for (u64 base = 0; base < chunks; base += RUN * blockDim.x) {
    const u64 first = base + RUN * threadIdx.x;
    u32 counts[RUN], own = 0;
#pragma unroll
    for (u32 k = 0; k < RUN; ++k) own += counts[k] = first + k < chunks ? starts[first + k] : 0;
    const u32 in_warp = warp_scan(own);
    if (lane() == 31) sums[threadIdx.x / 32] = in_warp;
    __syncthreads();
    const u32 of_warp = sums[lane()], in_block = warp_scan(of_warp);
    u64 start = done + from_lane(in_block - of_warp, warp()) + in_warp - own;
#pragma unroll
    for (u32 k = 0; k < RUN; start += counts[k++])
      if (first + k < chunks) starts[first + k] = start;
    done += from_lane(in_block, 31);
    __syncthreads();
  }
  if (threadIdx.x == 0) *total = done;
}

// Calls visit(i, place among the kept) for each item that the lane's word names.
template <class Visit>
DEVICE void for_each_kept(const u32* mask, const u64* starts, Visit visit) {
  const u64 chunk = own_chunk(), word = 32 * chunk + lane();
  u32 named = mask[word];
  u64 place = starts[chunk] + warp_scan(__popc(named)) - __popc(named);
  for (; named; named &= named - 1) visit(32 * word + __ffs(named) - 1, place++);
}

template <class Item>
DEVICE void keep(const Item* items, u64 count, const u32* mask, const u64* starts, Item bits, Item* kept) {
  if (own_chunk() < chunks_in(count))
    for_each_kept(mask, starts, [&](u64 i, u64 place) { kept[place] = items[i] & bits; });
}

extern "C" __global__ void keep_bytes(const u8* bytes, u64 count, const u32* mask, const u64* starts, u8* kept) {
  keep<u8>(bytes, count, mask, starts, 0xff, kept);
}

// Into bytes that are zero. A damaged mask may name too many.
extern "C" __global__ void spread_bytes(const u8* kept, u64 kept_count, const u32* mask, const u64* starts,
                                        u64 count, u8* bytes) {
  if (own_chunk() < chunks_in(count))
    for_each_kept(mask, starts, [&](u64 i, u64 place) {
      if (i < count && place < kept_count) bytes[i] = kept[place];
    });
}

// Named after the bytes of a value and of a logarithm.
#define KERNELS(name, Real, Log)                                                                             \
  extern "C" __global__ void __launch_bounds__(1024)                                                         \
      find_centre_##name(const Bits<Real>* values, u64 count, i64* centre) {                                 \
    find_centre<Real>(values, count, centre);                                                                \
  }                                                                                                          \
  extern "C" __global__ void take_logs_##name(const Bits<Real>* values, u64 count, const i64* centre,        \
                                              i64 reach, Log* logs, u32* marks) {                            \
    take_logs<Real>(values, count, centre, reach, logs, marks);                                              \
  }                                                                                                          \
  extern "C" __global__ void keep_literals_##name(const Bits<Real>* values, u64 count, const u32* mask,      \
                                                  const u64* starts, Bits<Real>* kept) {                     \
    keep(values, count, mask, starts, Bits<Real>(~SIGN<Real>), kept);                                        \
  }                                                                                                          \
  extern "C" __global__ void take_powers_##name(const Log* logs, u64 count, i64 centre, u64 marked,          \
                                                const u32* marks, const u64* starts,                         \
                                                const Bits<Real>* literals, u64 literal_count,               \
                                                Bits<Real>* values, Series<Log> series) {                    \
    take_powers<Real>(logs, count, centre, marked != 0, marks, starts, literals, literal_count, series,      \
                      values);                                                                               \
  }

KERNELS(4_4, float, float)
KERNELS(4_8, float, double)
KERNELS(8_8, double, double)
