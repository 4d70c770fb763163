"""Where the package's own files lie, how others are found, and how every output is written."""

import csv
import hashlib
import json
import os
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent
BUNDLED_NAME = "bundled"  # stands for a packaged model wherever a path is asked for
BUNDLED_STEMS = {"bundled": "vessels", "bundled:vessels": "vessels", "bundled:hrsc": "nano_hrsc"}
# A wheel holds the configs inside the package; a checkout, beside it.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"


def bundled_file(name: object, suffix: str) -> Path | None:
    """The packaged file that a name such as "bundled:hrsc" stands for."""
    stem = BUNDLED_STEMS.get(str(name))
    return PACKAGE / "weights" / f"{stem}{suffix}" if stem else None


def is_present(path: str | Path) -> bool:
    return _mode(path) is not None


def is_file(path: str | Path) -> bool:
    return stat.S_ISREG(_mode(path) or 0)


def is_folder(path: str | Path) -> bool:
    return stat.S_ISDIR(_mode(path) or 0)


def _mode(path: str | Path) -> int | None:
    """pathlib's own tests take a path that may not be looked at for an absent one, so a split could be passed by."""
    try:
        return os.stat(path).st_mode
    except PermissionError:
        raise
    except OSError, ValueError:
        return None


def walk(
    top: str | Path, on_error: Callable[[OSError], None] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, in order and through links, but into no hidden folder and round no loop."""
    for parent, folders, names in os.walk(top, onerror=on_error, followlinks=True):
        here = Path(parent)
        above = set(map(os.path.realpath, (here, *here.parents)[: len(here.parts) - len(Path(top).parts) + 1]))
        folders[:] = sorted(name for name in folders if name[0] != "." and os.path.realpath(here / name) not in above)
        yield parent, folders, sorted(names)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
    try:
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):  # a full disk names no file
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with (
        whole_file(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    """Our own state, or nothing if it is absent or damaged."""
    try:
        state = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return {}
    return state if isinstance(state, dict) else {}
