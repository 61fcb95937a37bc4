// Baseline: the cell-by-cell simulator in CUDA C, one thread for each lattice, on the paper's two species.
// usage: site_sweep L N LATTICES     build with -DLENGTH=L, a multiple of 4
#include <curand_kernel.h>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int L = LENGTH;
constexpr int UNROLL = L <= 32 ? 32 : 1;  // a short lattice stays in registers
constexpr unsigned chance(double p) { return unsigned(p * 4294967296.0); }
constexpr unsigned ALPHA = chance(0.8), HALF = chance(0.5), FAST = chance(0.9), SLOW = chance(0.6);

__global__ void sweep(int *trials, int *exit_time, int particles, int lattices) {
  int lattice = blockIdx.x * blockDim.x + threadIdx.x;
  if (lattice >= lattices) return;
  curandStatePhilox4_32_10_t random;
  curand_init(1, lattice, 0, &random);
  unsigned hop[L + 1] = {};  // 0 in an empty cell
  int tried[L + 1] = {};
  int entered = 0;
  int left = 0;
  for (int step = 1; left < particles; step++) {
    bool ahead_free = !hop[L];
    bool first_free = !hop[0];
    if (!ahead_free) {
      long at = long(left++) * lattices + lattice;
      trials[at] = tried[L];
      exit_time[at] = step;
      hop[L] = 0;
    }
#pragma unroll UNROLL
    for (int first = L - 4; first >= 0; first -= 4) {
      uint4 drawn = curand4(&random);
      unsigned words[4] = {drawn.x, drawn.y, drawn.z, drawn.w};
#pragma unroll
      for (int i = 3; i >= 0; i--) {
        int cell = first + i;
        unsigned here = hop[cell];
        if (here && ahead_free) {
          tried[cell]++;
          if (words[i] < here) {
            hop[cell + 1] = here;
            tried[cell + 1] = tried[cell];
            hop[cell] = 0;
          }
        }
        ahead_free = !here;
      }
    }
    uint4 drawn = curand4(&random);
    if (first_free && entered < particles && drawn.x < ALPHA) {
      hop[0] = drawn.y < HALF ? FAST : SLOW;
      tried[0] = 0;
      entered++;
    }
  }
}

static void check(cudaError_t status) {
  if (status != cudaSuccess) {
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
  }
}

static double mean(const int *on_gpu, long count) {
  std::vector<int> values(count);
  check(cudaMemcpy(values.data(), on_gpu, count * sizeof(int), cudaMemcpyDeviceToHost));
  double sum = 0;
  for (int value : values) sum += value;
  return sum / count;
}

int main(int count, char **arguments) {
  if (count != 4 || atoi(arguments[1]) != L) {
    fprintf(stderr, "usage: site_sweep %d N LATTICES\n", L);
    return 2;
  }
  int particles = atoi(arguments[2]);
  int lattices = atoi(arguments[3]);
  int *trials, *exit_time;
  long results = long(particles) * lattices;
  check(cudaMalloc(&trials, results * sizeof(int)));
  check(cudaMalloc(&exit_time, results * sizeof(int)));
  cudaEvent_t start, stop;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  int blocks = (lattices + 127) / 128;
  sweep<<<blocks, 128>>>(trials, exit_time, 1, lattices);  // warm-up
  check(cudaEventRecord(start));
  sweep<<<blocks, 128>>>(trials, exit_time, particles, lattices);
  check(cudaGetLastError());
  check(cudaEventRecord(stop));
  check(cudaEventSynchronize(stop));
  float milliseconds;
  check(cudaEventElapsedTime(&milliseconds, start, stop));
  printf("by_thread hops_per_s %.4g mean_steps %.2f mean_trials %.4f\n", 1e3 * L * results / milliseconds,
         mean(exit_time + results - lattices, lattices), mean(trials, results));
}
