// The kernels that come first in each direction, and leave the schedule for the others.
#define IS_SCALED true
#define KEEP_SIGN false
#include "schedule.cuh"
#include "spline.cuh"

DEVICE void clear_records(const Workspace& work) {
  const u32 first = blockIdx.x * blockDim.x + threadIdx.x;
  for (u32 each = first; each < work.most_bundles; each += gridDim.x * blockDim.x) work.bundles[each] = {};
  if (first == 0) work.state->exact_values = work.state->staged_words = 0;
}

extern "C" __global__ void start_lorenzo(const __grid_constant__ Workspace work, const Shape shape) {
  clear_records(work);
  if (threadIdx.x == 0) schedule_lorenzo(work.state->schedule, shape);
}

// --- Chooses the spline's passes by how well a sample is predicted along each axis at each spacing.

constexpr u32 SAMPLERS = 128, COST_PER_BIT = 1024, LARGE_ARRAY = 1 << 22;
constexpr float LEAST_ERROR = 1.f / 8;  // in steps. Smaller ones cost nothing

// Multiples of these fractions of 2^32 fill a cube evenly.
DEVICE u32 sample_position(u32 number, int axis, u32 extent) {
  return __umulhi(number * (axis == Z ? 0xd1b54a33 : axis == Y ? 0xabc98389 : 0x8cb92ba7), extent);
}

struct Sample {
  u32 number;
  Real original, line[4];

  DEVICE Sample(u32 number, const Real* array, const Shape& shape, u32 axis, u32 halvings) : number(number) {
    const Lattice lattice(shape.lengths, halvings << 8 * axis);
    u32 cell, points;
    u64 stride;
#pragma unroll
    for (int each = 0; each < 3; ++each) {
      const u32 position = sample_position(number, each, lattice.extents[each] >> (each == axis));
      array += (position << (each == axis)) * lattice.strides[each];
      if (each == axis) cell = position, points = lattice.extents[each], stride = lattice.strides[each];
    }
    const bool has_right = 2 * cell + 2 < points, has_far_right = 2 * cell + 4 < points;
    original = array[stride], line[0] = *(array - 2 * stride * (cell > 0)), line[1] = *array;
    line[2] = array[2 * stride * has_right], line[3] = array[4 * stride * has_far_right];
    if (!has_right && cell > 0) line[2] = line[1] + (line[1] - line[0]);
    if (cell == 0) line[0] = line[1] + (line[1] - line[2]);
    if (!has_far_right) line[3] = line[2] + (line[2] - line[1]);
  }

  // The real neighbours will be decoded values, and sharper stencils amplify their errors. A float's bits
  // are nearly its logarithm, and integers sum alike in any order.
  DEVICE u32 cost(const Stencil& stencil, const Steps& steps) const {
    const u32 bytes = number * number * 0x9e3779b1;
    const auto noise = [&](int each) { return Real(static_cast<signed char>(bytes >> 8 * each)) / 1024; };
    const Real near = noise(0) + noise(1), far = noise(2) + noise(3);
    const Real predicted = tamed(smooth(line, stencil), line, steps);
    const Real error = steps.in_steps(predicted - original) + (near / 2 + stencil.of_curvature * (near - far));
    const float bounded = bits_of(predicted) == bits_of(original) ? 0 : fminf(fabs(error), 1 << 30);
    return (bits_of(fmaxf(bounded, LEAST_ERROR)) - bits_of(LEAST_ERROR)) >> 13;
  }
};

// From fine to coarse, a level at a time. The smoothest axis predicts the most points. A rougher one sits a
// level out if the smoother ones would do better even at twice the spacing.
// `costs` are by axis and halvings, each 8 times the least cost plus its stencil.
DEVICE void choose_passes(const u32 (&costs)[3][33], u32 bit, const Shape& shape, Pass* passes) {
  // A level of fewer axes moves more memory for each point, and makes for more stages. A large array feels that.
  const u32 count = shape.passes(), unit = Lattice(shape.lengths, 0).points() > LARGE_ARRAY ? bit : 0;
  const u32 margins[] = {0, 2 * unit, unit / 4};
  for (u32 halvings = 0, chosen = 0; chosen < count;) {
    const Lattice lattice(shape.lengths, halvings);
    u32 keys[3], rivals[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const u32 times = symbol_of(halvings, axis), cost = costs[axis][times];
      keys[axis] = lattice.may_halve(lattice.extents[axis]) ? cost / 8 << 5 | axis << 3 | cost % 8 : ~0u;
      rivals[axis] = costs[axis][min(times + 1, 32u)] / 8;
    }
    const u32 least = min(keys[0], min(keys[1], keys[2])), most = max(keys[0], max(keys[1], keys[2]));
    const u32 ranked[] = {least, keys[0] + keys[1] + keys[2] - least - most, most};
    const u8 tightening = min(chosen / 3, TIGHTENINGS - 1);
    u32 rival = least >> 5;
#pragma unroll
    for (int rank = 0; rank < 3; ++rank) {
      if (ranked[rank] >> 5 > rival + margins[rank]) break;
      const u8 axis = ranked[rank] >> 3 & 3;
      passes[count - ++chosen] = {axis, u8(ranked[rank] & 7), tightening};
      halvings += 1 << 8 * axis;
      rival = max(rival, axis == Z ? rivals[Z] : axis == Y ? rivals[Y] : rivals[X]);
    }
  }
}

// Some blocks for each axis and spacing, with a thread for each sample. The block that ends last goes on alone.
extern "C" __global__ void __launch_bounds__(SAMPLERS)
    tune(const Real* array, const __grid_constant__ Workspace work, const __grid_constant__ Shape shape,
         const Steps steps) {
  __shared__ u32 costs[3][33];
  __shared__ Pass passes[MAX_PASSES];
  State& state = *known_global(work.state);
  const u32 before_y = shape.depth(Z), before_x = before_y + shape.depth(Y), count = shape.passes();
  const auto axis_of = [&](u32 pass) { return (pass >= before_y) + (pass >= before_x); };
  const auto halvings_of = [&](u32 pass) {
    return pass - (pass >= before_x ? before_x : pass >= before_y ? before_y : 0);
  };

  const u32 own = blockIdx.x % count, number = blockIdx.x / count * SAMPLERS + threadIdx.x + 1;
  const Sample sample(number, array, shape, axis_of(own), halvings_of(own));
  clear_records(work);
  u32 own_sum;
#pragma unroll
  for (u32 stencil = 0; stencil < STENCILS; ++stencil)
    if (const u32 sum = warp_sum(sample.cost(WEIGHTS[stencil], steps)); lane() == stencil) own_sum = sum;
  if (lane() < STENCILS) atomicAdd(state.costs[own] + lane(), own_sum);
  __threadfence();
  __syncthreads();
  if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(&state.tuned, gridDim.x - 1) == gridDim.x - 1)) return;

  __threadfence();
  if (threadIdx.x < count) {
    u32 least = ~0u;
#pragma unroll
    for (u32 stencil = 0; stencil < STENCILS; ++stencil)
      least = min(least, 8 * atomicExch(state.costs[threadIdx.x] + stencil, 0) + stencil);
    costs[axis_of(threadIdx.x)][halvings_of(threadIdx.x)] = least;
  }
  const u32 bit = COST_PER_BIT * SAMPLERS * (gridDim.x / count);
  if (threadIdx.x < 3)
    for (u32 times = 0; times < 2; ++times)
      costs[threadIdx.x][min(shape.depth(threadIdx.x) + times, 32u)] = 8 * 32 * bit;
  __syncthreads();
  if (threadIdx.x == 0) {
    choose_passes(costs, bit, shape, passes);
    state.schedule.body_start = anchor_word(count) + REAL_WORDS;
  }
  __syncthreads();
  schedule_spline(state, shape, passes, count);
}

// --- The decoder's side.

// Of a payload or whole buffer of `given` bytes. None if a buffer's footer is not that of its payload.
DEVICE u32 payload_words(const u32* payload, u64 given, const Workspace& work) {
  if (given < work.array_bytes()) return given / 4;
  const Footer footer = *reinterpret_cast<const Footer*>(payload + work.array_bytes() / 4);
  return footer.payload_words <= work.array_bytes() / 4 && footer.check == ~*payload ? footer.payload_words : 0;
}

DEVICE bool is_sound(const Shape& shape, const Pass* passes, u32 count) {
  const Pass pass = passes[threadIdx.x];
  const u32 halvings = halvings_from(passes + threadIdx.x + 1, passes + count);
  const Lattice lattice(shape.lengths, halvings);
  u32 extents[3];
  put_axis_first(lattice.extents, pass.axis, extents);
  // No axis can then have too many passes, so none has too few.
  return pass.axis < 3 && lattice.may_halve(extents[0]) && pass.stencil < STENCILS && pass.tightening < TIGHTENINGS;
}

// One block, with a thread for each pass. `methods` has a bit for each that the plan has the kernels for.
extern "C" __global__ void read_head(const u32* payload, u64 given_bytes, u64 methods,
                                     const __grid_constant__ Workspace work,
                                     const __grid_constant__ Shape shape, const Shape lorenzo_shape) {
  __shared__ Pass passes[MAX_PASSES];
  Schedule& schedule = known_global(work.state)->schedule;
  const u32 words = payload_words(payload, given_bytes, work), count = shape.passes();
  if (words == work.array_bytes() / 4) {
    if (threadIdx.x == 0) schedule.method = VERBATIM;
    return;
  }
  const auto word = [&](u32 index) { return index < words ? payload[index] : 0; };
  const u32 length = word(0), own = word(1 + threadIdx.x / 4), head_words = anchor_word(count) + REAL_WORDS;
  const Method method = u8(word(1)) == LORENZO_BYTE ? LORENZO : SPLINE;
  const u64 anchor = word(anchor_word(count)) | u64(word(head_words - 1)) << 32;
  bool sound = words > 0 && reinterpret_cast<const u8*>(payload + words)[0] == FORMAT;
  sound &= length == words & methods >> method & 1;
  if (threadIdx.x < count) reinterpret_cast<u8*>(passes)[threadIdx.x] = symbol_of(own, threadIdx.x % 4);
  __syncthreads();
  sound = __syncthreads_and(sound && (method == LORENZO || threadIdx.x >= count || is_sound(shape, passes, count)));
  if (sound && method == SPLINE) schedule_spline(*work.state, shape, passes, count);
  __syncthreads();
  if (threadIdx.x > 0) return;
  if (sound && method == LORENZO) schedule_lorenzo(schedule, lorenzo_shape);
  else schedule.body_start = head_words, schedule.anchor_values[0] = real_of(Bits(anchor));
  const u32 beside_body = schedule.body_start + schedule.bundles();
  if (sound && words >= beside_body) schedule.body_words = words - beside_body;
  else schedule.method = NOTHING, work.state->damaged = true;
}
