"""Attaches the probe as Python starts, for `vramlens run`, so that the program runs just as it would by itself."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    # A launcher such as torchrun only hands the probe on to its workers.
    is_launcher = os.environ.pop("VRAMLENS_LAUNCHER", None)
    inherited = "" if is_launcher else os.environ.pop("PYTHONPATH", "").partition(os.pathsep)[2]
    if inherited:
        os.environ["PYTHONPATH"] = inherited

    # This file hides the environment's own, if it has one.
    this = sys.modules.pop(__name__)
    try:
        import sitecustomize  # noqa: F401
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        if not is_launcher:
            _attach(os.path.join(here, "load.py"))


def _attach(loader: str) -> None:
    with open(loader, "rb") as file:
        exec(compile(file.read(), loader, "exec"), {"__name__": "vramlens_attach", "__file__": loader})


_start()
