"""Identifies the installed engine, so that a daemon can tell that it is old."""

import os
import zlib

import sagaflow


def build_id() -> str:
    checksum = 0
    for parent, folders, names in os.walk(os.path.dirname(sagaflow.__file__)):
        folders[:] = sorted(name for name in folders if name not in ("__pycache__", "cli", "testing"))
        for name in sorted(names):
            with open(os.path.join(parent, name), "rb") as file:
                checksum = zlib.crc32(file.read(), checksum)
    return f"{sagaflow.__version__}+{checksum:08x}"
