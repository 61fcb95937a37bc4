// Baseline: Langmuir kinetics on an open lane that starts empty, in continuous time. It keeps no profile.
// Nearly every event is a try at a hop of rate 1, which needs no coin: it only sorts two cells. The other events are
// rare enough for a branch to pay. That is several times as fast as one branch-free rule for every event.
// usage: langmuir L TIME LATTICES ALPHA BETA ATTACH DETACH
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "random_words.h"

static int length;
static double alpha, beta, attach, detach;
static long exits;

// From 0 up to 1, by splitmix64. The batch of words is in use when this is called.
static inline double uniform(void) {
  static uint64_t counter;
  uint64_t word = counter += 0x9E3779B97F4A7C15u;
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9u;
  word = (word ^ word >> 27) * 0x94D049BB133111EBu;
  return ((word ^ word >> 31) >> 11) * 0x1p-53;
}

// `place` is uniform below the rare events' slots. Each event owns a stretch as long as its rate.
static __attribute__((noinline)) void rare_event(uint8_t *full, double place) {
  double past_ends = place - alpha - beta;
  double past_attachments = past_ends - attach * length;
  if (place < alpha) {
    full[0] = 1;
  } else if (past_ends < 0) {
    exits += full[length - 1];
    full[length - 1] = 0;
  } else if (past_attachments < 0) {
    full[(int)(past_ends / attach)] = 1;
  } else if (past_attachments < detach * length) {
    full[(int)(past_attachments / detach)] = 0;
  }
}

// Each slot rings at rate 1. The first are the inner bonds, and the rare events share the rest.
static void run(uint8_t *full, double time) {
  uint64_t bonds = length - 1;
  int rare_slots = ceil(alpha + beta + (attach + detach) * length);
  uint64_t slots = bonds + rare_slots;
  for (long left = lround(time * slots); left > 0; left -= BATCH) {
    int count = left < BATCH ? left : BATCH;
    const uint32_t *word = draw_words(count);
#pragma GCC unroll 4
    for (int i = 0; i < count; i++) {
      uint64_t slot = word[i] * slots >> 32;
      if (__builtin_expect(slot >= bonds, 0)) {
        rare_event(full, uniform() * rare_slots);
        continue;
      }
      uint8_t here = full[slot];
      uint8_t ahead = full[slot + 1];
      full[slot] = here & ahead;
      full[slot + 1] = here | ahead;
    }
  }
}

int main(int count, char **arguments) {
  if (count != 8) {
    fprintf(stderr, "usage: langmuir L TIME LATTICES ALPHA BETA ATTACH DETACH\n");
    return 2;
  }
  length = atoi(arguments[1]);
  double time = atof(arguments[2]);
  int lattices = atoi(arguments[3]);
  alpha = atof(arguments[4]);
  beta = atof(arguments[5]);
  attach = atof(arguments[6]);
  detach = atof(arguments[7]);
  uint8_t *full = malloc(length + 1);  // a quotient may round up to `length`
  long particles = 0;
  seed_streams();

  clock_t start = clock();
  for (int lattice = 0; lattice < lattices; lattice++) {
    memset(full, 0, length);
    run(full, time);
    for (int cell = 0; cell < length; cell++) particles += full[cell];
  }
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  printf("langmuir seconds %.6f crossings %.5f particles %.5f\n", seconds, (double)exits / lattices,
         (double)particles / lattices);
}
