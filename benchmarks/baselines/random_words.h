// Random words for the scalar baselines. They are drawn ahead, by 16 streams in one vector.
#include <stdint.h>

enum { STREAMS = 16, BATCH = 1024 };  // a batch stays in the first cache, beside the lattice

// A random word is below CHANCE(p) with probability p.
#define CHANCE(p) ((uint32_t)((p) * 4294967296.0))

typedef uint32_t words __attribute__((vector_size(4 * STREAMS), may_alias));
static words streams[4];

static inline words rotate_left(words x, int bits) { return x << bits | x >> (32 - bits); }

static inline words next_words(words *state) {  // xoshiro128++
  words result = rotate_left(state[0] + state[3], 7) + state[0];
  words shifted = state[1] << 9;
  state[2] ^= state[0];
  state[3] ^= state[1];
  state[1] ^= state[2];
  state[0] ^= state[3];
  state[2] ^= shifted;
  state[3] = rotate_left(state[3], 11);
  return result;
}

static void seed_streams(void) {
  uint64_t counter = 1;
  for (int part = 0; part < 4; part++) {
    for (int stream = 0; stream < STREAMS; stream++) {
      counter = counter * 6364136223846793005u + 1442695040888963407u;
      streams[part][stream] = counter >> 32;
    }
  }
}

// Fresh words, no more than BATCH of them. They last until the next call.
static inline const uint32_t *draw_words(int count) {
  static words batch[BATCH / STREAMS];
  words state[4] = {streams[0], streams[1], streams[2], streams[3]};  // a copy can stay in registers
  for (int i = 0; i * STREAMS < count; i++) batch[i] = next_words(state);
  for (int part = 0; part < 4; part++) streams[part] = state[part];
  return (const uint32_t *)batch;
}
