"""A user's file as bytes, within a limit."""

import os
from pathlib import Path

from ppcf_fed.errors import InputError


def read_bytes(path: Path, limit: int, remedy: str) -> bytes:
    """The whole of a file or a pipe. `remedy` is told to whoever gives one of over `limit` bytes."""
    try:
        with path.open("rb") as file:
            # Asking for `limit` bytes would set that much memory aside. A pipe does not know its size.
            size, parts = os.fstat(file.fileno()).st_size, list[bytes]()
            while size <= limit and (part := file.read(max(size, 2**20) if not parts else 2**20)):
                parts.append(part)
                size = sum(map(len, parts))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except ValueError:
        raise InputError(
            f"{str(path)!r}: not a file's name. Write the path with / between folders."
        ) from None
    if size > limit:
        raise InputError(f"{path}: over {limit:,} bytes, which is too large. {remedy}.")
    return b"".join(parts)
