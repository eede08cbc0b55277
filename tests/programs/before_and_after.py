"""Runs both sides of each program in fixes.txt on a device, and writes what they printed and held as JSON."""

import contextlib
import gc
import io
import json
import logging
import sys
import warnings
from pathlib import Path

import torch
import vramlens

device, output = sys.argv[1:]


def fit(module, batches, epochs):
    import lightning

    logging.disable(logging.INFO)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = lightning.Trainer(accelerator=device.partition(":")[0], devices=1, max_epochs=epochs, **quiet)
    trainer.fit(module, torch.utils.data.DataLoader(batches, batch_size=None))


def run(diff, dropped, collect=gc.collect):
    source = "\n".join(line[1:] for line in diff.splitlines() if not line.startswith(dropped))
    held = []

    def mark():
        collect()
        held.append(vramlens.allocated_bytes().get(device, 0))

    torch.manual_seed(0)
    mark()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(source, {"device": device, "mark": mark, "fit": fit, "__name__": "program"})
    return {"printed": printed.getvalue(), "held": held[-1] - held[0]}


warnings.simplefilter("ignore")
torch.set_num_threads(1)
vramlens.attach()
sections = Path(__file__).with_name("fixes.txt").read_text().split("\n## ")[1:]
(_, prelude), *programs = (section.split("\n", 1) for section in sections)
results = {}
for heading, diff in programs:
    title, _, _, *only = heading.split(" | ")
    if all(map(device.startswith, only)):
        # The first run pays for imports and cuBLAS's workspaces; frozen, they do not slow each collection.
        run(prelude + diff, "-", collect=lambda: None)
        gc.collect()
        gc.freeze()
        results[title] = run(prelude + diff, "+"), run(prelude + diff, "-")
Path(output).write_text(json.dumps(results))
