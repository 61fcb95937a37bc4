// Baseline: continuous time by random-sequential updates, with one species and every rate 1. It gives only the current.
// usage: random_sequential L SWEEPS
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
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

int main(int count, char **arguments) {
  if (count != 3) {
    fprintf(stderr, "usage: random_sequential L SWEEPS\n");
    return 2;
  }
  int length = atoi(arguments[1]);
  long sweeps = atol(arguments[2]);
  int bonds = length + 1;
  char *full = calloc(length + 2, 1);  // the sites, between two reservoirs
  long hops = 0;

  clock_t start = clock();
  for (long attempt = 0; attempt < sweeps * bonds; attempt++) {
    full[0] = 1;
    full[length + 1] = 0;
    uint32_t bond = random_below(bonds);
    char moves = full[bond] & !full[bond + 1];  // used as a number, since a branch on it could not be predicted
    full[bond] ^= moves;
    full[bond + 1] ^= moves;
    hops += moves;
  }
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  printf("random_sequential hops_per_s %.4g current %.5f\n", hops / seconds, (double)hops / sweeps / bonds);
}
