"""Compile the Triton kernels for an H100 through their real launchers, with no GPU.

Prints one line of JSON for each: registers, bytes spilt, and counts of its machine instructions.
"""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

import tasep_torch as tt
import tasep_torch.core.devices
import tasep_torch.kernels.gpu.launch


class Compiled(Exception):
    """Ends a call at its first launch."""


def inspect(binary, option):
    with tempfile.NamedTemporaryFile() as file:
        file.write(binary)
        file.flush()
        return subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, option, file.name], text=True)


def compile_only(kernel, programs, *arguments, **constants):
    start = time.perf_counter()
    binary = kernel.warmup(*arguments, grid=(programs,), **constants).asm["cubin"]
    seconds = round(time.perf_counter() - start, 1)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", inspect(binary, "-res-usage")).groups())
    instructions = Counter(re.findall(r"/\*\w{4,}\*/\s+(?:@!?\w+ )?([A-Z][A-Z0-9]+)", inspect(binary, "-sass")))
    report = {"kernel": kernel.__name__, **constants, "seconds": seconds, "registers": registers, "spilt": stack}
    print(json.dumps({**report, "instructions": instructions.total(), "kinds": dict(instructions.most_common())}))
    raise Compiled


def main():
    target = GPUTarget("cuda", 90, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target)
    )
    tasep_torch.kernels.gpu.launch.launch = compile_only
    tasep_torch.core.devices.back_end = lambda device: "gpu"
    for call in [CALLS[int(i)] for i in sys.argv[1:]] or CALLS:
        with contextlib.suppress(Compiled):
            call()


GENE = tt.TASEP(300, 0.1, beta=1, site_rates=torch.ones(300), particle_size=10, update="continuous")
CALLS = [
    lambda: tt.simulate(tt.TASEP(1, 1, 1), 1, seed=1, device="cpu"),
    lambda: tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6]), 100, 256, seed=2**63, device="cpu"),
    lambda: tt.simulate(tt.TASEP(20, 0.8, [1e-9] * 5), 100, 256, device="cpu"),
    lambda: tt.simulate(tt.TASEP(1000, 0.8, [0.9, 0.6]), 100, 256, device="cpu"),
    lambda: tt.simulate(tt.TASEP(5000, 0.8, [0.9, 0.6]), 100, 256, device="cpu"),
    lambda: tt.simulate(tt.TASEP(20_000, 0.8, [0.9, 0.6]), 100, 256, device="cpu"),
    lambda: tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6], [[1, 0], [0, 1]], mix_step=9, beta=0.5), 100, device="cpu"),
    lambda: tt.simulate(GENE, 100, device="cpu"),
    lambda: tt.simulate(tt.Step(1000, 0.6), 100, device="cpu"),
    lambda: tt.simulate(tt.Ring(200, 60, [0.9, 0.6]), hops=100, device="cpu"),
    lambda: tt.simulate(tt.Ring(20_000, 10_000, 0.6), hops=100, device="cpu"),
    lambda: tt.measure(tt.TASEP(20, 0.8, [0.9, 0.6]), device="cpu"),
    lambda: tt.measure(GENE, device="cpu"),
    lambda: tt.measure(tt.Ring(200, 60, 0.6, site_rates=torch.ones(200)), device="cpu"),
    lambda: tt.fit_em([20, 30], 20, 2, device="cpu"),
    lambda: tt.fit_em([20, 30], 20, 5, device="cpu"),
    lambda: tt.fit_em(torch.arange(20, 1000), 20, 3, device="cpu"),
    lambda: tt.fit_em([20.5, 30.5], 20, 2, update="continuous", device="cpu"),
    lambda: tt.fit_gibbs([20, 30], 20, 1, device="cpu"),
    lambda: tt.fit_gibbs([20, 30], 20, 5, start="random", device="cpu"),
]

if __name__ == "__main__":
    main()
