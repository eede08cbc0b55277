"""How far `fit` is from a real card: this machine's, or else an H100 as it was measured."""

import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.machine import MIB, has_real_gpu
from support.runs import command

PROGRAM = Path(__file__).parent / "programs/jobs.py"
H100_BYTES = 85_017_493_504
# The peak, and the smallest card.
H100_MIB = {
    "GPT-2": (4891, 5928),
    "GPT-2, bf16": (7361, 8486),
    "GPT-2, LoRA": (3572, 4772),
    "Llama, bf16 weights": (4865, 6232),
    "Llama, checkpointing": (4495, 6317),
    "Llama, generating": (1022, 1891),
    "BERT, fp16": (4333, 5474),
    "T5": (3086, 4051),
    "nn.Transformer": (2821, 3770),
    "Whisper, fp16": (3082, 4166),
    "wav2vec 2.0": (3717, 4667),
    "LSTM": (3241, 4303),
    "GRU, bidirectional, fp16": (2832, 3953),
    "ViT-B/16, bf16": (4452, 5402),
    "Swin-T": (3702, 4671),
    "ResNet-50": (4355, 5244),
    "ResNet-50, bf16, channels last": (4492, 5347),
    "ResNet-34, cudnn.benchmark": (5910, 4235),
    "ResNet-101, inference": (2322, 3503),
    "ResNeXt-50, fp16": (3932, 4784),
    "VGG-16": (4479, 5413),
    "EfficientNet-B0": (4221, 5120),
    "ConvNeXt-T, bf16": (3330, 4193),
    "DeepLabV3": (3300, 3676),
    "R3D-18, video": (3268, 4408),
    "U-Net": (3240, 4025),
    "U-Net, fp16": (1921, 2678),
    "Convolutional autoencoder": (2084, 3366),
}
# The largest job takes 8 GiB, and the card must have room for all that run at once.
AT_ONCE = int(os.environ.get("AT_ONCE", "1"))


def real(name):
    if not has_real_gpu():
        return H100_BYTES, *(mib * MIB for mib in H100_MIB[name])
    return map(int, subprocess.check_output([sys.executable, PROGRAM, name, "measure"]).split())


def simulated(name, card, folder):
    options = ["--memory", f"{card}B", "--no-options", "--format", "json", "--python", sys.executable]
    done = command("fit", *options, PROGRAM, name, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    answer = json.loads(done.stdout)
    return answer["peak_bytes"], answer["needs_bytes"]


def main(_env, folder):
    def compare(name):
        card, *measured = real(name)
        errors = [found / true - 1 for found, true in zip(simulated(name, card, folder), measured, strict=True)]
        cells = [f"{true / MIB:,.0f} | {error:+.1%}" for true, error in zip(measured, errors, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        return [abs(error) for error in errors]

    with ThreadPoolExecutor(AT_ONCE) as pool:
        columns = zip(*pool.map(compare, H100_MIB), strict=True)
    for figure, errors in zip(("Peak", "Needs"), columns, strict=True):
        print(f"{figure}: median error {statistics.median(errors):.1%}, worst {max(errors):.1%}")
