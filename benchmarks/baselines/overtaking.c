// Baseline: a half-full ring in continuous time, on which fast particles hop at rate 1 and overtake slow ones.
// It starts as fast, empty, slow, empty and so on, so L is a multiple of 4. It keeps no profile.
// It picks particles, so it wastes no try on an empty cell. That beats picking cells and looking up their outcome.
// usage: overtaking L TIME LATTICES SLOW_HOP OVERTAKE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "random_words.h"

// A particle is one number: CELL times its position, which never wraps, plus 1 if it is slow. So one difference tells
// whether the way is free, and whether a fast particle is just behind a slow one. An overtake swaps only the species.
enum { CELL = 4, FAST_BEHIND_SLOW = CELL + 1 };

// `particle` is in order of position.
static void run(int32_t *particle, uint64_t particles, int32_t lap, double time, uint32_t slow_hop, uint32_t overtake) {
  for (long left = lround(time * particles); left > 0; left -= BATCH) {
    int count = left < BATCH ? left : BATCH;
    const uint32_t *word = draw_words(count);
    for (int i = 0; i < count; i++) {
      uint64_t scaled = word[i] * particles;
      uint32_t coin = scaled;  // what the pick leaves of the word
      uint64_t picked = scaled >> 32;
      uint64_t next = picked + 1;
      int32_t wrap = 0;
      if (__builtin_expect(next == particles, 0)) {
        next = 0;
        wrap = lap;
        __asm__("");  // keeps this a branch, which is cheaper than two selects
      }
      int32_t here = particle[picked];
      int32_t ahead = particle[next];
      int32_t distance = ahead + wrap - here;
      int32_t hops = (distance > FAST_BEHIND_SLOW) & (~here | (coin < slow_hop));
      int32_t overtakes = (distance == FAST_BEHIND_SLOW) & (coin < overtake);
      particle[picked] = here + CELL * hops + overtakes;
      particle[next] = ahead - overtakes;
    }
  }
}

int main(int count, char **arguments) {
  if (count != 6 || atoi(arguments[1]) % 4) {
    fprintf(stderr, "usage: overtaking L TIME LATTICES SLOW_HOP OVERTAKE, with L a multiple of 4 and rates below 1\n");
    return 2;
  }
  int length = atoi(arguments[1]);
  double time = atof(arguments[2]);
  int lattices = atoi(arguments[3]);
  uint32_t slow_hop = CHANCE(atof(arguments[4]));
  uint32_t overtake = CHANCE(atof(arguments[5]));
  int particles = length / 2;
  int32_t lap = CELL * length;
  int32_t *particle = malloc(particles * sizeof *particle);
  long laps = 0;
  seed_streams();

  clock_t start = clock();
  for (int lattice = 0; lattice < lattices; lattice++) {
    for (int n = 0; n < particles; n++) particle[n] = CELL * 2 * n + n % 2;
    run(particle, particles, lap, time, slow_hop, overtake);
    for (int n = 0; n < particles; n++) laps += particle[n] / lap;
  }
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  printf("overtaking seconds %.6f crossings %.5f\n", seconds, (double)laps / lattices);
}
