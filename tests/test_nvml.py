"""Memory outside PyTorch, and the sampled figures that stand in where there is no hook."""

import shutil
import subprocess
import sys

import pytest
from support.machine import MIB, PROGRAMS, has_real_gpu, no_gpu, simulated_gpu
from support.runs import command, run, script

WITHOUT_TORCH = """
    import sys, time
    from raw_cuda import free, malloc
    context = malloc(2)
    time.sleep(1)
    block = malloc(512)  # malloc
    time.sleep(1)  # sleep
    for _ in range(2):
        malloc(64)  # loop
        time.sleep(1)
    time.sleep(1)
    free(block)  # free
    time.sleep(1)
    assert "torch" not in sys.modules
"""
WITH_TORCH = """
    import time, torch
    from raw_cuda import malloc
    context = torch.zeros(1, device="cuda")
    time.sleep(1)
    tensor = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")  # tensor
    time.sleep(1)
    block = malloc(128)  # malloc
    time.sleep(1)
    del tensor  # free
    time.sleep(1)
    torch.cuda.empty_cache()  # empty
    time.sleep(1)
"""


@pytest.fixture
def folder(tmp_path):
    shutil.copy(PROGRAMS / "raw_cuda.py", tmp_path)
    return tmp_path


def outside(measured, marker, device="cuda:0"):
    line = measured.line(marker, device)
    return line["outside_bytes"] / MIB if line else 0


def assert_placed(measured):
    assert [outside(measured, marker) for marker in ("malloc", "sleep", "loop", "free")] == [512, 0, 128, -512]


@pytest.mark.gpu
def test_a_program_without_torch_gets_figures_for_its_lines(folder, gpu):
    measured = run(script(folder, WITHOUT_TORCH), gpu)
    assert_placed(measured)
    assert measured.line("malloc", "cuda:0")["allocated_bytes"] is None
    device = measured.device("cuda:0")
    assert device["allocated_bytes"] is None
    assert device["process_bytes"] > 130 * MIB


@pytest.mark.gpu
def test_pytorchs_cache_is_told_from_what_is_outside_it(folder, gpu):
    asks_nvml = """
    import pynvml
    pynvml.nvmlInit()
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    print(*(found.usedGpuMemory for handle in handles for found in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)))
    """
    measured = run(script(folder, WITH_TORCH + asks_nvml), gpu)
    assert [outside(measured, marker) for marker in ("tensor", "malloc", "free", "empty")] == [0, 128, 0, 0]
    device = measured.device("cuda:0")
    assert (device["allocated_bytes"], device["reserved_bytes"]) == (512, 2 * MIB)
    assert str(device["process_bytes"]) in measured.done.stdout.split()


@pytest.mark.gpu
def test_the_verdict_does_not_vouch_for_much_memory_outside_pytorch(folder, gpu):
    script(folder, "import raw_cuda, torch\nx = torch.ones(1, device='cuda')\nraw_cuda.malloc(2048)")
    done = command("run", "--python", sys.executable, "train.py", cwd=folder, env=gpu)
    assert "No leak found among PyTorch's tensors. Leaks are not looked for in the ≈2." in done.stderr


@pytest.mark.gpu
def test_another_process_is_not_charged_to_this_one(folder, gpu):
    source = """
    import subprocess, sys, time
    from raw_cuda import malloc
    context = malloc(2)
    time.sleep(1)
    subprocess.run([sys.executable, "-c", "import raw_cuda, time; raw_cuda.malloc(512); time.sleep(1)"])  # other
    time.sleep(1)
    """
    assert outside(run(script(folder, source), gpu), "other") == 0


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"VRAMLENS_SAMPLED": "1"}, "VRAMLENS_SAMPLED is set"),
        ({"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, "cudaMallocAsync allocator reports no events"),
    ],
)
def test_without_the_hook_figures_are_sampled_and_say_why(folder, gpu, setting, reason):
    if "PYTORCH_CUDA_ALLOC_CONF" in setting and not has_real_gpu():
        pytest.skip("cudaMallocAsync is not simulated")
    measured = run(script(folder, WITH_TORCH), gpu | setting)
    line = measured.line("tensor", "cuda:0")
    assert (line["allocated_bytes"], line["estimated"], line["live_bytes"]) == (256 * MIB, True, None)
    assert measured.line("free", "cuda:0")["delta_bytes"] == -256 * MIB
    assert any(reason in note for note in measured.report["notes"])


@pytest.mark.parametrize(
    ("mode", "note"),
    [
        ("container", "outside this container"),
        ("zero", "total of cuda:0"),
        ("wddm", "total of cuda:0"),
        ("unified", ""),
    ],
)
def test_drivers_that_say_less(folder, mode, note):
    measured = run(script(folder, WITHOUT_TORCH), simulated_gpu(folder, VRAMLENS_SIM_NVML=mode))
    assert_placed(measured)
    assert measured.device("cuda:0")["process_bytes"] == 430 * MIB
    assert note in "".join(measured.report["notes"])


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("nameless", "NVIDIA GPU"),
        ("old", "Simulated GPU"),
        ("mig", "Simulated GPU MIG"),
        ("mig,container", "Simulated GPU MIG"),
        ("mps,mps-clients", "Simulated GPU"),
        ("mps,mps-clients,container", "Simulated GPU"),
    ],
)
def test_drivers_that_must_be_asked_differently(folder, mode, name):
    env = simulated_gpu(folder, VRAMLENS_SIM_NVML=mode)
    device = run(script(folder, "import raw_cuda\nraw_cuda.malloc(64)"), env).device("cuda:0")
    assert (device["name"], device["capacity_bytes"], device["process_bytes"]) == (name, 16 << 30, 364 * MIB)


def test_doctor_tells_of_each_kind_of_driver(folder):
    # It need not wait for PyTorch.
    script(folder, "raise ImportError('left out')", "torch.py")
    for mode, said in [
        ("nameless,old", "ok    NVML, driver 470.00.00\nok    GPU 0, NVIDIA GPU, 16 GiB\n"),
        ("mig", "ok    GPU 0, Simulated GPU MIG, 16 GiB\n"),
        ("mps", "no    GPU 0, Simulated GPU, 16 GiB: the driver lists the MPS server, and no client of it\n"),
    ]:
        env = {**simulated_gpu(folder, VRAMLENS_SIM_NVML=mode), "PYTHONPATH": str(folder)}
        assert said in command("doctor", "--python", sys.executable, cwd=folder, env=env).stdout


def test_a_mig_instance_is_found_though_cuda_names_the_whole_gpu(folder):
    second = "MIG-00000000-0000-0000-0000-000000000002"
    env = simulated_gpu(
        folder, VRAMLENS_SIM_NVML="mig,parent-uuid", VRAMLENS_SIM_COUNT="2", CUDA_VISIBLE_DEVICES=second
    )
    (device,) = run(script(folder, "import torch\nx = torch.empty(8 << 20, device='cuda')"), env).report["devices"]
    assert (device["id"], device["uuid"], device["process_bytes"]) == ("cuda:0", second, 332 * MIB)


@pytest.mark.parametrize(
    ("mode", "note"),
    [
        ("mps,container", "lists the MPS server"),
        ("wddm", "does not tell this process"),
        ("lost", "not measured on cuda:0"),
    ],
)
def test_what_cannot_be_known_is_null_and_the_ledger_goes_on(folder, mode, note):
    env = simulated_gpu(folder, VRAMLENS_SIM_NVML=mode)
    holds = [sys.executable, "-c", "import raw_cuda; raw_cuda.malloc(64); print(flush=True); input()"]
    with subprocess.Popen(holds, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
        neighbour.stdout.readline()
        measured = run(script(folder, WITH_TORCH.replace("sleep(1)", "sleep(0)")), env)
        neighbour.communicate(b"\n")
    line = measured.line("tensor", "cuda:0")
    assert (line["allocated_bytes"], line["outside_bytes"]) == (256 * MIB, None)
    assert measured.device("cuda:0")["process_bytes"] is None
    assert note in "".join(measured.report["notes"])


def test_devices_are_matched_by_uuid(folder):
    source = """
    import torch
    small, large = (torch.empty(mib << 20, dtype=torch.uint8, device=index) for index, mib in enumerate((32, 64)))
    """
    measured = run(script(folder, source), simulated_gpu(folder, VRAMLENS_SIM_COUNT="3", CUDA_VISIBLE_DEVICES="2,0"))
    found = [(device["id"], device["uuid"][-1], device["process_bytes"] / MIB) for device in measured.report["devices"]]
    assert found == [("cuda:0", "3", 332), ("cuda:1", "1", 364)]


@pytest.mark.skipif(has_real_gpu(), reason="needs a machine without a driver")
def test_without_a_driver_cpu_tensors_are_measured_and_labelled(folder):
    measured = run(script(folder, "import torch\nx = torch.empty(1 << 20)  # x"), no_gpu())
    assert measured.line("x", "cpu")["allocated_bytes"] == 4 * MIB
    assert measured.report["notes"] == ["Only CPU tensors are measured: no NVIDIA driver was found."]
