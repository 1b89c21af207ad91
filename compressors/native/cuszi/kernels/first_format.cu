// Turns a payload of release 0.1 into the schedule and the symbols that the predictors read. A thread takes
// a whole chunk, since only chunks can be found without decoding. See ../first_format.py.
//
// Whatever the payload holds, every loop is bounded, and only points of a grid are written.
#include "schedule.cuh"

constexpr u32 THREADS = 128, CHUNK_BRICKS = 16, UNARY_LIMIT = 16;
constexpr u32 EMPTY = 0, DENSE = 5, LAST_MODE = DENSE + 31, EXACT_MARK = 5;
constexpr u32 WIDTH_BITS = 5, FIRST_LENGTH_BIT = 32 + WIDTH_BITS;
constexpr u32 MAX_WIDTH = 20;  // no chunk is that long, and 32 such lengths cannot overflow

// One block. The Lorenzo predictor has no passes.
extern "C" __global__ void adopt_passes(const Real* anchors, u64 count, const Pass* passes, u64 pass_count,
                                        const __grid_constant__ Workspace work, const __grid_constant__ Shape shape) {
  if (threadIdx.x < count) work.state->schedule.anchor_values[threadIdx.x] = anchors[threadIdx.x];
  if (pass_count > 0) schedule_spline(*work.state, shape, passes, pass_count);
  else if (threadIdx.x == 0) schedule_lorenzo(work.state->schedule, shape);
}

// From the top bit of each word. Beyond the words there are zeros.
struct Reader {
  const u32* words;
  u32 count, position;

  DEVICE u32 word(u32 index) const { return index < count ? words[index] : 0; }
  DEVICE u32 peek() const { return __funnelshift_l(word(position / 32 + 1), word(position / 32), position); }

  DEVICE u32 take(u32 length) {
    const u32 value = __funnelshift_lc(peek(), 0, length);
    position += length;
    return value;
  }

  // From the limit on, an exponential Golomb code goes on where the zeros stop.
  DEVICE u32 take_golomb(u32 low_length = 0) {
    const u32 bits = peek(), zeros = __clz(bits), length = zeros + 1 + low_length;
    if (zeros < UNARY_LIMIT && length <= 32) {
      position += length;
      return __funnelshift_lc(bits, 0, length) + ((zeros - 1) << low_length);
    }
    position += min(zeros, UNARY_LIMIT);
    const u32 exponent = min(u32(__clz(peek())), 31u);
    position += exponent;
    const u32 high_part = min(zeros, UNARY_LIMIT) + take(exponent + 1) - 1;
    return high_part << low_length | take(low_length);
  }
};

struct Chunks {
  u32 first, axis, is_line, depth, height, width, row_shift, columns, bricks_down, column_bricks;
};

class ChunkUnpacker {
 public:
  DEVICE ChunkUnpacker(const Reader& reader, const Chunks& cut, const Grid& grid, Real* array, const Workspace& work)
      : reader(reader), cut(cut), grid(grid), array(array), work(work) {}

  // Returns whether the chunk was sound.
  DEVICE bool unpack(u32 chunk, u32 end_bit) {
    for (u32 brick = 0, mode = EMPTY; brick < CHUNK_BRICKS && sound && reader.position < end_bit; ++brick) {
      const bool is_short = cut.column_bricks < CHUNK_BRICKS;
      const u32 number = chunk * CHUNK_BRICKS + brick;
      const u32 column = is_short ? number / cut.column_bricks : chunk % cut.columns;
      const u32 in_column = is_short ? number % cut.column_bricks : chunk / cut.columns * CHUNK_BRICKS + brick;
      if (column >= cut.columns || in_column >= cut.column_bricks) return false;
      corner[Z] = in_column / cut.bricks_down * (BRICK_ROWS >> cut.row_shift);
      corner[Y] = in_column % cut.bricks_down << cut.row_shift, corner[X] = 4 * column;

      u32 change = reader.take_golomb();
      const bool has_exact = change == EXACT_MARK;
      if (has_exact) change = reader.take_golomb();
      if ((mode += unzigzag(change - (change > EXACT_MARK))) > LAST_MODE) return false;
      if (mode != EMPTY) take_codes(mode);
      if (has_exact) take_exact();
    }
    return sound && reader.position == end_bit;
  }

 private:
  Reader reader;
  const Chunks cut;
  const Grid grid;
  Real* array;
  const Workspace& work;
  u32 corner[3], point[3];  // the second in the grid's order
  bool sound = true;

  // Returns whether the slot has a code.
  DEVICE bool go_to(u32 slot) {
    const u32 z = corner[Z] + (slot / 4 >> cut.row_shift), y = corner[Y] + (slot / 4 & low_bits(cut.row_shift));
    const u32 x = corner[X] + slot % 4;
    put_axis_first({z, cut.is_line ? 0 : y, cut.is_line ? 4 * y + x : x}, cut.axis, point);
    return slot < BRICK_SLOTS && z < cut.depth && y < cut.height && x < cut.width;
  }

  // A line's last row is filled up with slots that have no point.
  DEVICE bool has_point(u32 slot) { return sound &= go_to(slot) && point[0] < grid.points[0]; }

  DEVICE u32 word() const { return grid.word(point[0] / 4, point[1], point[2]); }
  DEVICE u8& symbol() const { return reinterpret_cast<u8*>(&work.symbols_at(word()))[point[0] % 4]; }
  DEVICE u32& wide_code() const { return work.wide_codes[word()].at[point[0] % 4]; }

  DEVICE void take_codes(u32 mode) {
    const bool is_spline = grid.origin > 0;
    for (u32 slot = 0; slot < BRICK_SLOTS && sound; ++slot) {
      if (mode >= DENSE && !go_to(slot)) continue;
      if (mode < DENSE) {
        const u32 low_length = DENSE - mode, zeros = __clz(reader.peek());
        const u32 fill = (BRICK_SLOTS - slot + low_bits(low_length)) >> low_length;
        reader.position += min(zeros + 1, fill);
        if (zeros >= fill) return;
        slot += zeros << low_length | reader.take(low_length);
      }
      u32 code = reader.take_golomb(max(mode, DENSE) - DENSE) + (mode < DENSE);
      if (code == 0 || !has_point(slot)) continue;
      if (is_spline) code = zigzag(-unzigzag(code));  // it was added to the prediction
      symbol() = min(code, WIDE);
      if (code >= WIDE) wide_code() = code;
    }
  }

  DEVICE void take_exact() {
    const bool whole = reader.take(1), alike = reader.take(1);
    u64 listed = 0, bits;
    for (int half = 0; half < 2 && !whole; ++half) listed = listed << 32 | reader.take(32);
    for (u32 slot = 0, taken = 0; slot < BRICK_SLOTS; ++slot) {
      if (whole ? !go_to(slot) : !(listed << slot >> 63)) continue;
      if (!taken++ || !alike) {
        bits = reader.take(32);
        bits |= u64(reader.take(32 * (REAL_WORDS - 1))) << 32;
      }
      if (!has_point(slot)) return;
      array[grid.index(point[0], point[1], point[2])] = real_of(Bits(bits));
      if (symbol() < WIDE) wide_code() = symbol();
      symbol() = EXACT;
    }
  }
};

// The symbols must be zero before.
extern "C" __global__ void __launch_bounds__(THREADS)
    unpack_chunks(const u32* ends, u64 bundles, u64 body_words, const Chunks* cuts, Real* array,
                  const __grid_constant__ Workspace work) {
  const u32 chunk = blockIdx.x * THREADS + threadIdx.x, bundle = chunk / 32;
  if (bundle >= bundles) return;
  const u32 start = bundle > 0 ? ends[bundle - 1] : 0, end = ends[bundle];
  bool sound = start <= end && (bundle + 1 == bundles ? end == body_words : end <= body_words);
  Reader reader{ends + bundles + start, sound ? end - start : 0, 0};
  const u32 present = reader.take(32), width = min(reader.take(WIDTH_BITS), MAX_WIDTH);
  reader.position += rank_among(present) * width;
  const u32 bits = present >> lane() & 1 ? reader.take(width) : 0;
  const u32 end_bit = FIRST_LENGTH_BIT + __popc(present) * width + warp_scan(bits);
  sound &= divide_up(from_lane(end_bit, 31), 32) == reader.count || reader.count == 0;
  reader.position = end_bit - bits;

  const Schedule& schedule = work.state->schedule;
  u32 pass = schedule.passes - 1;
  while (pass > 0 && cuts[pass].first > chunk) --pass;
  if (bits > 0)
    sound &=
        chunk >= cuts[pass].first &&
        ChunkUnpacker(reader, cuts[pass], schedule.grids[pass], array, work).unpack(chunk - cuts[pass].first, end_bit);
  if (!sound) work.state->damaged = true;
}
