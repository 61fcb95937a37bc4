// Baseline: continuous time by random-sequential updates, with one species and every rate 1. Each lane starts empty,
// and a sweep is one unit of time. It keeps no profile.
// usage: random_sequential L SWEEPS LATTICES
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static uint64_t state = 0x9E3779B97F4A7C15u;

// A random whole number from 0 to n - 1, by xorshift64*.
static inline uint32_t random_below(uint32_t n) {
  state ^= state >> 12;
  state ^= state << 25;
  state ^= state >> 27;
  uint64_t word = (state * 0x2545F4914F6CDD1Du) >> 32;
  return (word * n) >> 32;
}

// `full` holds the sites, between two reservoirs. Returns the hops, the entries among them.
static long run(char *restrict full, int length, long sweeps) {
  int bonds = length + 1;
  long hops = 0;
  for (long attempt = 0; attempt < sweeps * bonds; attempt++) {
    full[0] = 1;
    full[length + 1] = 0;
    uint32_t bond = random_below(bonds);
    char moves = full[bond] & !full[bond + 1];  // used as a number, since a branch on it could not be predicted
    full[bond] ^= moves;
    full[bond + 1] ^= moves;
    hops += moves;
  }
  return hops;
}

int main(int count, char **arguments) {
  if (count != 4) {
    fprintf(stderr, "usage: random_sequential L SWEEPS LATTICES\n");
    return 2;
  }
  int length = atoi(arguments[1]);
  long sweeps = atol(arguments[2]);
  int lattices = atoi(arguments[3]);
  int bonds = length + 1;
  char *full = malloc(length + 2);
  long hops = 0;
  long particles = 0;
  long hops_of_those_inside = 0;

  clock_t start = clock();
  for (int lattice = 0; lattice < lattices; lattice++) {
    memset(full, 0, length + 2);
    hops += run(full, length, sweeps);
    for (int site = 1; site <= length; site++) {
      particles += full[site];
      hops_of_those_inside += full[site] * site;
    }
  }
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  long exits = (hops - hops_of_those_inside) / bonds;
  printf("random_sequential seconds %.6f hops_per_s %.4g current %.5f crossings %.5f particles %.5f\n", seconds,
         hops / seconds, (double)hops / sweeps / bonds / lattices, (double)exits / lattices,
         (double)particles / lattices);
}
