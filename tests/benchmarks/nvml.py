"""What the server's two NVML calls cost, through nvidia-ml-py, while a process holds a context."""

import statistics
import subprocess
import sys
import time


def main(env, folder):
    subprocess.run([sys.executable, __file__], env=env, check=True)


def measure():
    import pynvml
    import torch

    context = torch.zeros(1, device="cuda")
    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByIndex(0)
    print(f"{torch.cuda.get_device_name(context.device)}, driver {pynvml.nvmlSystemGetDriverVersion()}")
    calls = {
        "device total": lambda: pynvml.nvmlDeviceGetMemoryInfo(handle, version=pynvml.nvmlMemory_v2),
        "process list": lambda: pynvml.nvmlDeviceGetComputeRunningProcesses(handle),
    }
    for name, call in calls.items():
        costs = []
        for _ in range(200):
            time.sleep(0.005)
            start = time.perf_counter()
            call()
            costs.append((time.perf_counter() - start) * 1e6)
        print(f"NVML {name}: median {statistics.median(costs):.0f} µs, worst of 200 {max(costs):.0f} µs")


if __name__ == "__main__":
    measure()
