// Baseline: the paper's two species under the parallel update, on one lane at a time, which starts empty. The sweep has
// no branch, so the compiler takes many cells at once, which suits long lanes. It keeps the cells at even stops.
// usage: cell_sweep L STEPS LATTICES STOPS
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "random_words.h"

enum { EMPTY, FAST, SLOW };
static const uint32_t ALPHA = CHANCE(0.8), HALF = CHANCE(0.5), FAST_HOP = CHANCE(0.9), SLOW_HOP = CHANCE(0.6);

// `cell` has the queue before the entrance, the lane, and a cell beyond it that stays empty. moving[i] is what leaves
// cell[i] in this step.
static inline void step(uint8_t *restrict cell, uint8_t *restrict moving, int length) {
  const uint32_t *word = draw_words(2);
  moving[0] = ((cell[1] == EMPTY) & (word[0] < ALPHA)) * (FAST + (word[1] < HALF));
  for (int first = 1; first <= length; first += BATCH) {
    int count = length + 1 - first < BATCH ? length + 1 - first : BATCH;
    word = draw_words(count);
    for (int i = 0; i < count; i++) {
      uint8_t here = cell[first + i];
      uint8_t heads = (word[i] < SLOW_HOP) | ((word[i] < FAST_HOP) & (here == FAST));
      moving[first + i] = here & -(heads & (cell[first + i + 1] == EMPTY));
    }
  }
  for (int i = 1; i <= length; i++) cell[i] += moving[i - 1] - moving[i];
}

int main(int count, char **arguments) {
  if (count != 5 || atol(arguments[2]) % atol(arguments[4])) {
    fprintf(stderr, "usage: cell_sweep L STEPS LATTICES STOPS, with STEPS a multiple of STOPS\n");
    return 2;
  }
  int length = atoi(arguments[1]);
  long steps = atol(arguments[2]);
  long lattices = atol(arguments[3]);
  long stops = atol(arguments[4]);
  uint8_t *cell = malloc(length + 2);
  uint8_t *moving = malloc(length + 1);
  uint8_t *kept = malloc(lattices * stops * length);
  long exits = 0;
  seed_streams();

  clock_t start = clock();
  for (long lattice = 0; lattice < lattices; lattice++) {
    memset(cell, EMPTY, length + 2);
    for (long stop = 0; stop < stops; stop++) {
      for (long now = 0; now < steps / stops; now++) {
        step(cell, moving, length);
        exits += moving[length] != EMPTY;
      }
      memcpy(kept + (lattice * stops + stop) * length, cell + 1, length);
    }
  }
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;

  long particles = 0;
  for (long lattice = 0; lattice < lattices; lattice++) {
    const uint8_t *last = kept + (lattice * stops + stops - 1) * length;
    for (int i = 0; i < length; i++) particles += last[i] != EMPTY;
  }
  printf("cell_sweep seconds %.6f crossings %.5f particles %.5f\n", seconds, (double)exits / lattices,
         (double)particles / lattices);
}
