"""Writing results so that a failure leaves nothing half-written."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xview_localizer.errors import OutputError


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only if the block succeeds."""
    is_new, scratch = not os.path.lexists(folder), None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
            yield (scratch := Path(name))
            for file in sorted(scratch.iterdir()):
                file.replace(folder / file.name)
    except OSError as error:
        if error.filename and scratch and scratch.name not in str(error.filename):
            raise  # an input's fault
        raise OutputError(
            f"cannot write to {folder}: {error.strerror}; choose a writable folder with free space"
        ) from error
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # which only an empty folder allows


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
