"""Optional dependencies, and the package's own place."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType

# Warnings skip the frames in this folder, and so point at the user's call.
PACKAGE = str(Path(__file__).parent.parent) + os.sep


def require(module: str, extra: str) -> ModuleType:
    """Import a module, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'this needs {module.partition(".")[0]}: run `pip install ".[{extra}]"` in the '
            "fastfilter checkout"
        ) from error
