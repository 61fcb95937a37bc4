// Baseline: continuous time by random-sequential updates, with one species, entry and exit rates of 1.
// usage: random_sequential L SWEEPS
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static uint64_t state = 0x9E3779B97F4A7C15u;
static inline uint32_t below(uint32_t n) {  // xorshift64*
  state ^= state >> 12, state ^= state << 25, state ^= state >> 27;
  return (state * 0x2545F4914F6CDD1Du >> 32) * n >> 32;
}
int main(int count, char **arguments) {
  if (count != 3) return fprintf(stderr, "usage: random_sequential L SWEEPS\n"), 2;
  int length = atoi(arguments[1]);
  long sweeps = atol(arguments[2]), hops = 0;
  char *full = calloc(length + 2, 1);
  clock_t start = clock();
  for (long attempt = 0; attempt < sweeps * (length + 1); attempt++) {
    full[0] = 1, full[length + 1] = 0;
    uint32_t bond = below(length + 1);
    char moves = full[bond] & !full[bond + 1];
    full[bond] ^= moves, full[bond + 1] ^= moves, hops += moves;
  }
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  printf("random_sequential hops_per_s %.4g current %.5f\n", hops / seconds, (double)hops / sweeps / (length + 1));
}
