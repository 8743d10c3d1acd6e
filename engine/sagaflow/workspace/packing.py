"""Stores many files as one uncompressed pack, which is several times quicker than an object file for each."""

import os
import subprocess
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from sagaflow.workspace import git

_WIDE_FOLDER = 2000
_IMPORT = (
    "-c",
    "pack.compression=0",
    "-c",
    "fastimport.unpackLimit=0",
    "fast-import",
    "--quiet",
    "--depth=0",
    "--done",
)


def pack_files(folder: Path, paths: Collection[str], environment: Mapping[str, str]) -> None:
    """Best effort: the caller finds out what is missing, such as a file that changed meanwhile."""
    widths = Counter(path.rpartition("/")[0] for path in paths)
    # Naming a file gets its trees into the pack too, but takes time with the square of its folder's width.
    named = {path for path in paths if widths[path.rpartition("/")[0]] < _WIDE_FOLDER and path.isprintable()}
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(
            [git.program(), *_IMPORT],
            # Without this, glibc gives zlib's buffers back to the kernel after each file, and that doubles the time.
            env={**environment, "MALLOC_TOP_PAD_": str(2**24)},
            cwd=environment["GIT_DIR"],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=2**16,
        ) as process,
    ):
        assert process.stdin
        for path in paths:
            if path not in named:
                process.stdin.write(b"blob\n" + _load(f"{folder}/{path}")[1])
        process.stdin.write(b"commit refs/none\ncommitter - <-> 0 +0000\ndata 0\n")
        for path in paths:
            if path in named:
                mode, data = _load(f"{folder}/{path}")
                quoted = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
                process.stdin.write(b'M %b inline "%b"\n%b' % (mode, quoted, data))
        process.stdin.write(b"\nreset refs/none\n\ndone\n")


def _load(path: str) -> tuple[bytes, bytes]:
    mode, content = b"120000", b""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            found = os.fstat(descriptor)
            mode, content = b"755" if found.st_mode & 0o100 else b"644", os.read(descriptor, found.st_size)
        finally:
            os.close(descriptor)
    except OSError:
        with suppress(OSError):
            content = os.fsencode(os.readlink(path))
    return mode, b"data %d\n%b\n" % (len(content), content)
