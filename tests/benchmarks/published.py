"""How far the simulated GPU's peaks are from those published for real cards. docs/fit.md names the sources."""

import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.machine import MIB
from support.runs import command

PROGRAM = Path(__file__).parent / "programs/published.py"
PUBLISHED_MIB = {
    "ResNet-18, batch 16": 575.6,
    "ResNet-18, batch 64, fp16": 1001.7,
    "DenseNet-121, batch 16": 2161.3,
    "DenseNet-121, batch 64, fp16": 4273.5,
    "MobileNetV3-Small, batch 16": 343.5,
    "MobileNetV3-Small, batch 64, fp16": 629.4,
    "ResNet-50, batch 256": 21399.0,
    "ResNet-50, batch 256, fp16": 11210.3,
    "ResNet-50, inference": 563.1,
    "ResNet-18, inference": 343.7,
    "MobileNetV2, inference": 505.0,
    "ConvNeXt-Tiny, inference": 270560256 / MIB,
    "GPT-2, generating": 1490.8,
    "GPT-2, batch 4": 4.62 * 1024,
    "GPT-2, batch 4, checkpointing": 2.55 * 1024,
    "GPT-2 of llm.c": 2392,
    "Two convolutions, batch 2048": 1.90 * 1024,
    "ViT-L/16, batch 64, reserved": 26.79e9 / MIB,
}


def simulated_mib(name, folder):
    done = command("run", "--simulate", "48GiB", "--python", sys.executable, PROGRAM, name, cwd=folder)
    assert done.returncode == 0, done.stderr
    return int(done.stdout) / MIB


def main(_env, folder):
    with ThreadPoolExecutor(2) as pool:
        simulated = list(pool.map(lambda name: simulated_mib(name, folder), PUBLISHED_MIB))
    errors = []
    for (name, real), found in zip(PUBLISHED_MIB.items(), simulated, strict=True):
        errors.append(abs(found / real - 1))
        print(f"| {name} | {real:,.0f} | {found:,.0f} | {found / real - 1:+.1%} |")
    print(f"Median error {statistics.median(errors):.1%}, worst {max(errors):.1%}")
