"""The GPU's kernel without a GPU: its source is built for the CPU, with a thread for each lane."""

import ctypes
import shutil
import subprocess
import types

import pytest
import torch

from qiskit_qccnn import QuantumConv2d, reuploading_circuit
from qiskit_qccnn.simulator import compiled, cuda
from qiskit_qccnn.simulator.code import TO_PIXELS
from qiskit_qccnn.simulator.simulator import Executors

driver = pytest.importorskip("cuda.bindings.driver")

# The lanes of a warp take turns as coroutines, and a shuffle is where one makes way for the next.
BEFORE = """
#include <math.h>
#include <ucontext.h>
#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __popc __builtin_popcount
#define cospi(x) cos(M_PI * (x))
#define sinpi(x) sin(M_PI * (x))
#define atomicAdd(place, x) (*(place) += (x))
static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t warp, lanes[32];
static double offered[2][32];
static int turn;
static double __shfl_xor_sync(unsigned, double x, int mask) {
    int lane = threadIdx.x % 32;
    offered[turn % 2][lane] = x;
    swapcontext(&lanes[lane], &warp);
    return offered[(turn - 1) % 2][lane ^ mask];
}
"""
AFTER = """
static whole* a;
static int finished;
static char stacks[32][1 << 19];
static void thread() {
    convolve((real*)a[0], (real*)a[1], (real*)a[2], (real*)a[3], (real*)a[4], (whole*)a[5],
             (whole*)a[6], a[7], a[8], a[9], a[10], a[11]);
    finished++;
}
extern "C" void launch(int blocks, int threads, whole* arguments) {
    a = arguments;
    for (int first = 0; first < blocks * threads; first += 32) {
        blockIdx.x = first / threads;
        for (int k = 0; k < 32; k++) {
            getcontext(&lanes[k]);
            lanes[k].uc_stack = {.ss_sp = stacks[k], .ss_size = sizeof stacks[k]};
            lanes[k].uc_link = &warp;
            makecontext(&lanes[k], thread, 0);
        }
        for (finished = turn = 0; !finished; turn++)
            for (int k = 0; k < 32; k++) {
                threadIdx.x = first % threads + k;
                swapcontext(&warp, &lanes[k]);
            }
    }
}
"""


@pytest.fixture
def use_emulated_gpu(monkeypatch, tmp_path):
    if not shutil.which("g++"):
        pytest.skip("needs g++")

    def load(source, index):
        path = tmp_path / f"{hash(source)}.so"
        command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", path]
        subprocess.run(command, input=BEFORE + source + AFTER, text=True, check=True)
        return None, ctypes.CDLL(path).launch

    def launch(function, blocks, y, z, threads, *rest):
        values, kinds = rest[-2]
        function(blocks, threads, (ctypes.c_int64 * len(kinds))(*values))
        return (0,)

    def use():
        monkeypatch.setattr(Executors, "kernel", lambda self, *_: self._gpu_kernel)
        monkeypatch.setattr(compiled, "_on_cpu", cuda.on_gpu)
        monkeypatch.setattr(cuda, "_load", load)
        monkeypatch.setattr(driver, "cuLaunchKernel", launch)
        monkeypatch.setattr(driver, "cuCtxPushCurrent", lambda context: None)
        monkeypatch.setattr(driver, "cuCtxPopCurrent", lambda: None)
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
        stream = types.SimpleNamespace(cuda_stream=0)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)

    return use


@pytest.mark.parametrize(
    ("encoding", "layers", "size", "spread"),
    [("rx", 1, (2, 2), 1), ("amplitude", 1, (1, 3), 1), ("higher_order", 1, (2, 3), 4)],
)
def test_the_source_gives_what_the_cpu_does(encoding, layers, size, spread, use_emulated_gpu):
    circuit = reuploading_circuit(size[0] * size[1], encoding=encoding, layers=layers)
    layer = QuantumConv2d(2, 4 * circuit.num_outputs, size, groups=2, circuit=circuit).double()
    images = torch.randn(3, 2, 5, 6, dtype=torch.float64, requires_grad=True)

    def step():
        maps = layer(images)
        return maps, *torch.autograd.grad(maps.sin().sum(), (images, layer.weight))

    expected = step()
    use_emulated_gpu()
    layer.backend = "torch"
    torch.testing.assert_close(step(), expected)
    (kernel,) = layer.evaluator._kernels.values()
    assert kernel.program.spread == spread


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nvrtc_accepts_the_source(dtype):
    pytest.importorskip("nvidia")
    layer = QuantumConv2d(1, 2, 2, circuit=reuploading_circuit(4, encoding="amplitude"))
    kernel = layer.evaluator.simulator._parts[0]._gpu_kernel
    source = cuda.write_source(kernel.code(TO_PIXELS), kernel.scales, TO_PIXELS, 4, dtype)
    assert cuda.compile_source(source, 9, 0).startswith(b"\x7fELF")
