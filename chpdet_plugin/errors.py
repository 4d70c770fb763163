"""What a user can get wrong, as opposed to a bug."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO

NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ChpdetError(Exception):
    """A mistake the user can mend. The message names the file, the cause and the remedy."""


class ChpdetWarning(UserWarning):
    """The run goes on, but its result may not be what the user expects."""


def require_known_keys(given: Iterable[str] | None, known: Iterable[str], where: str) -> None:
    if unknown := sorted(set(given or ()) - set(known)):
        raise ChpdetError(f"{where}.{unknown[0]} is not a setting; choose from {list(known)}")


def describe_os_error(error: OSError) -> str:
    path = error.filename2 or error.filename
    remedy = "free some space" if error.errno in NO_SPACE else "check the path and its permissions"
    return f"{path}: {error.strerror}; {remedy}" if path else str(error)


@contextmanager
def training_stack(purpose: str) -> Iterator[None]:
    """Wraps imports that only the `train` extra provides."""
    try:
        with redirect_stdout(StringIO()):  # MMDetection prints notes on optional packages as it loads
            yield
    except ImportError as error:
        if "libGL" in str(error) or "libglib" in str(error):
            remedy = "on a server, run `pip install --force-reinstall --no-deps opencv-python-headless`"
        else:
            remedy = 'in the checkout, run `pip install ".[train]"`'
        raise ChpdetError(f"{purpose} needs the training stack ({error}); {remedy}") from None
