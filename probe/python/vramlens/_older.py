"""Counts the memory that PyTorch held before the probe attached."""

from __future__ import annotations

import sys
from typing import Any

from vramlens import _probe


def adopt(torch: Any) -> None:
    """To be called once the allocators are hooked, so that these blocks' frees are seen."""
    has_cuda = getattr(sys.modules["torch.cuda"], "_initialized", False)
    if has_cuda and torch.cuda.get_allocator_backend() == "native":
        _adopt_cuda(_probe.ask_allocator(torch.cuda.memory_snapshot))
    _probe.adopt_cpu()


def _adopt_cuda(segments: list[dict[str, Any]]) -> None:
    for device in {segment["device"] for segment in segments}:
        reserved, blocks = 0, []
        for segment in segments:
            if segment["device"] != device:
                continue
            reserved += segment["total_size"]
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    blocks.append((address, block["size"]))
                address += block["size"]
        _probe.adopt_cuda(device, reserved, blocks)
