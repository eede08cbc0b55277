"""`cudaMalloc` without PyTorch: the simulated one if it is preloaded, else that of NVIDIA's wheel."""

import ctypes
import glob
import sys

runtime = ctypes.CDLL(None)
if not hasattr(runtime, "cudaMalloc"):
    runtime = ctypes.CDLL(
        next(path for folder in sys.path for path in glob.glob(f"{folder}/nvidia/*/lib/libcudart.so*"))
    )


def malloc(mib):
    pointer = ctypes.c_void_p()
    assert runtime.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(mib << 20)) == 0
    return pointer


def free(pointer):
    assert runtime.cudaFree(pointer) == 0
