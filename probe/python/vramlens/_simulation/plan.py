"""What `vramlens` has asked of this run. `Plan` in the server's `simulation/plan.rs` writes it."""

from __future__ import annotations

import json
import os
from typing import Any

_plan: dict[str, Any] = json.loads(os.environ["VRAMLENS_SIM_PLAN"])

FOLDER = os.environ["VRAMLENS_SIM_DIR"]
STEPS: int | None = _plan["steps"]
# The file that has a notebook's cells.
CELLS: str | None = _plan["cells"]

# The rest is for one of the runs that `vramlens fit` makes.
IS_TRIAL = _plan["trial"] is not None
_trial: dict[str, Any] = _plan["trial"] or {}
BYTECODE: str | None = _trial.get("bytecode")
# The kinds of reads that get another answer than zero.
CONTRASTED: list[str] = _trial.get("contrasted", [])
CHANGES: list[dict[str, str]] = _trial.get("changes", [])
