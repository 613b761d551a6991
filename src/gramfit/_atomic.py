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

_unfinished: set[Path] = set()


def require_path(argument: str, path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{argument} must be a file's name, as a string or a Path; got {type(path).__name__}.")


def _refusal(code: int, path: object, reason: str) -> OSError:
    return OSError(code, f"Cannot write {str(path)!r}: {reason}")  # OSError picks its subclass from the code


def _status_of(target: Path, shown: object) -> os.stat_result | None:
    """The file's status, or None if it is new. A rename asks only the folder, so the file's refusals are made here."""
    try:
        status = target.stat()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _refusal(error.errno or errno.EIO, shown, str(error.strerror)) from None
    if stat.S_ISDIR(status.st_mode):
        raise _refusal(errno.EISDIR, shown, "it is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise _refusal(errno.EINVAL, shown, "it is not a regular file")
    if not os.access(target, os.W_OK):
        raise _refusal(errno.EACCES, shown, "it is read-only")
    return status


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _end(number: int, _: object) -> None:
    for temporary in list(_unfinished):
        temporary.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # the system spares a container's first process the default action


@contextlib.contextmanager
def ending_on_signals() -> Iterator[None]:
    """In the block, SIGTERM and SIGHUP remove unfinished files and end the process. A program's own handlers stay."""
    is_allowed = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _ENDINGS if is_allowed and signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, _end)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def _removed_if_ended(temporary: Path) -> Iterator[None]:
    _unfinished.add(temporary)
    try:
        with ending_on_signals():
            yield
    finally:
        _unfinished.discard(temporary)


def _inherit(temporary: Path, old: os.stat_result) -> None:
    """Give a file the permissions of the one that it replaces, and its group and owner as far as this user may."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(temporary, owner, group, follow_symlinks=False)
    os.chmod(temporary, stat.S_IMODE(old.st_mode))


def _create(temporary: Path, old: os.stat_result | None, shown: object) -> None:
    try:
        mode = 0o666 if old is None else 0o600
        os.close(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
    except FileNotFoundError:
        raise _refusal(errno.ENOENT, shown, f"the folder {str(temporary.parent)!r} does not exist") from None
    except OSError as error:
        raise _refusal(error.errno or errno.EIO, shown, f"{error.strerror} in {str(temporary.parent)!r}") from None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file beside `path`. It takes that name if the block succeeds, and is removed if not.

    A file that is replaced keeps its permissions and owner, and a symbolic link keeps pointing at the new content.
    """
    require_path("path", path)
    target = Path(os.path.realpath(os.path.expanduser(path)))
    old = _status_of(target, path)
    # Hidden, and with a suffix of its own, so that a reader of the folder does not take it for data.
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    with _removed_if_ended(temporary):
        _create(temporary, old, path)
        try:
            yield temporary
            _sync(temporary, os.O_RDWR)
            if old is not None:
                _inherit(temporary, old)
            os.replace(temporary, target)
        except BaseException as error:
            temporary.unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise _refusal(error.errno, path, os.strerror(error.errno)) from None
            raise
    with contextlib.suppress(OSError):  # not every system can sync a folder, and the file is already in place
        _sync(target.parent, os.O_RDONLY)
