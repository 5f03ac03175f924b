"""Writing a file whole or not at all."""

import os
import secrets
from pathlib import Path


def write_atomically(target: Path, data: bytes, *, sync: bool = False) -> None:
    """Puts `data` at `target` by renaming a draft. A reader sees the old file or the new one, never a part.

    With `sync`, the draft reaches the disk first, so that a power cut cannot leave the file short either.
    """
    # Beside the target, since a rename is atomic only within a file system; not from `tempfile`,
    # whose files ignore the umask and are readable by their owner alone.
    draft = target.with_name(f".draft-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        if draft.exists():
            draft.unlink()
