"""Write a file so that it is either complete or untouched."""

import contextlib
import errno
import os
import signal
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def _refusal(code: int, path: object, reason: str) -> OSError:
    return OSError(code, f"Cannot write {str(path)!r}: {reason}")  # OSError picks its subclass from the code


def _permissions_to_keep(target: Path, shown: object) -> int | None:
    """None for a new file. A rename asks only the folder, so the file's own refusals are made here."""
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _refusal(error.errno or errno.EIO, shown, str(error.strerror)) from None
    if stat.S_ISDIR(mode):
        raise _refusal(errno.EISDIR, shown, "it is a folder")
    if not stat.S_ISREG(mode):
        raise _refusal(errno.EINVAL, shown, "it is not a regular file")
    if not os.access(target, os.W_OK):
        raise _refusal(errno.EACCES, shown, "it is read-only")
    return stat.S_IMODE(mode)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _removed_if_ended(temporary: Path) -> Iterator[None]:
    """A signal that would end the process still does, after the file has gone. A program's own handlers stay."""

    def end(number: int, _: object) -> None:
        temporary.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_allowed = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _ENDINGS if is_allowed and signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, end)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _create(temporary: Path, permissions: int | None, shown: object) -> None:
    try:
        mode = 0o666 if permissions is None else permissions | 0o600
        os.close(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
    except FileNotFoundError:
        raise _refusal(errno.ENOENT, shown, f"the folder {str(temporary.parent)!r} does not exist") from None
    except OSError as error:
        raise _refusal(error.errno or errno.EIO, shown, f"{error.strerror} in {str(temporary.parent)!r}") from None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file beside `path`. It takes that name if the block succeeds, and is removed if not.

    A file that is replaced keeps its permissions, and a symbolic link keeps pointing at the new content.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's name, as a string or a Path; got {type(path).__name__}.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    permissions = _permissions_to_keep(target, path)
    # Hidden, and with a suffix of its own, so that a reader of the folder does not take it for data.
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    with _removed_if_ended(temporary):
        _create(temporary, permissions, path)
        try:
            yield temporary
            _sync(temporary, os.O_RDWR)
            if permissions is not None:
                os.chmod(temporary, permissions)
            os.replace(temporary, target)
        except BaseException as error:
            temporary.unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise _refusal(error.errno, path, os.strerror(error.errno)) from None
            raise
    with contextlib.suppress(OSError):  # not every system can sync a folder, and the file is already in place
        _sync(target.parent, os.O_RDONLY)
