// Baseline: bit_sliced.c on a GPU, with 32 lattices in each thread. The current only, with 16-bit probabilities.
// Each lattice starts empty, and LATTICES is a multiple of 4096.
// usage: bit_sliced STEPS LATTICES
#include <cstdio>
#include <cstdlib>

constexpr int L = 20;
constexpr int THREADS = 128;  // in a block
constexpr int IN_A_BLOCK = 32 * THREADS;
constexpr unsigned ALPHA = 52429, FAST = 58982, SLOW = 39322;  // 0.8, 0.9 and 0.6, out of 65536

struct Stream {  // xoshiro128++
  unsigned a, b, c, d;
  __device__ unsigned next() {
    unsigned word = __funnelshift_l(a + d, a + d, 7) + a;
    unsigned shifted = b << 9;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = __funnelshift_l(d, d, 11);
    return word;
  }
  // Each bit is 1 with probability if_slow / 65536 where `slow` is set, and if_fast / 65536 elsewhere.
  __device__ unsigned coins(unsigned slow, unsigned if_fast, unsigned if_slow) {
    unsigned heads = 0;
#pragma unroll
    for (int bit = 0; bit < 16; bit++) {
      unsigned word = next();
      unsigned digit = (if_fast >> bit & 1 ? ~slow : 0) | (if_slow >> bit & 1 ? slow : 0);
      heads = (heads & word) | (digit & (heads | word));
    }
    return heads;
  }
};

__device__ unsigned long long exits;

__global__ void run(int steps) {
  unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned full[L + 1] = {};
  unsigned slow[L + 1] = {};
  unsigned left = 0;
  Stream stream{thread * 0x9E3779B9u + 1, thread * 0x85EBCA6Bu + 2, thread * 0xC2B2AE35u + 3, 4};
  for (int i = 0; i < 16; i++) stream.next();
  for (int step = 0; step < steps; step++) {
    unsigned ahead = 0;
#pragma unroll
    for (int cell = L - 1; cell >= 0; cell--) {
      unsigned here = full[cell];
      unsigned moves = here & ~ahead & stream.coins(slow[cell], FAST, SLOW);
      full[cell + 1] |= moves;
      slow[cell + 1] = (slow[cell + 1] & ~moves) | (slow[cell] & moves);
      full[cell] = here & ~moves;
      ahead = here;
      if (cell == L - 1) left += __popc(moves);
    }
    unsigned enters = ~ahead & stream.coins(0, ALPHA, ALPHA);
    full[0] |= enters;
    slow[0] = (slow[0] & ~enters) | (stream.next() & enters);
  }
  atomicAdd(&exits, (unsigned long long)left);
}

int main(int count, char **arguments) {
  if (count != 3 || atol(arguments[2]) % IN_A_BLOCK) {
    fprintf(stderr, "usage: bit_sliced STEPS LATTICES, with a multiple of %d lattices\n", IN_A_BLOCK);
    return 2;
  }
  int steps = atoi(arguments[1]);
  long lattices = atol(arguments[2]);
  int blocks = lattices / IN_A_BLOCK;
  cudaEvent_t start, stop;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  run<<<blocks, THREADS>>>(0);  // warm-up
  cudaEventRecord(start);
  run<<<blocks, THREADS>>>(steps);
  cudaEventRecord(stop);
  cudaEventSynchronize(stop);
  float milliseconds;
  unsigned long long left;
  cudaEventElapsedTime(&milliseconds, start, stop);
  cudaMemcpyFromSymbol(&left, exits, sizeof left);
  if (cudaError_t status = cudaGetLastError()) {
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    return 1;
  }
  double seconds = milliseconds / 1e3;
  printf("bit_sliced seconds %.6f hops_per_s %.4g crossings %.5f\n", seconds, left * L / seconds,
         (double)left / lattices);
}
