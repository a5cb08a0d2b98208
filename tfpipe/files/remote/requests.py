"""A request to remote storage: tried again if its fault may pass, and otherwise named."""

import errno
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from time import sleep
from typing import TypeVar

from tfpipe.core.errors import Error, RemoteError
from tfpipe.core.progress import log
from tfpipe.core.storage import without_secrets

T = TypeVar("T")

# Seconds between tries. A mistyped host should fail soon, and a running job should outlast an outage.
TO_LIST = (0.05, 0.1, 0.2, 0.5, 1, 2, 3)
TO_READ = (*TO_LIST, 8, 15, 30, 30, 30)

_TOLD_FROM_SECONDS = 8
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CREDENTIALS = "Check your credentials, in the environment or in storage_options, and that they may read it."


class NotFoundError(RemoteError):
    """A glob may lead through folders that are not there."""


def request(name: str, send: Callable[[], T], waits: tuple[float, ...] = TO_READ) -> T:
    """Returns what `send` does, or raises a `RemoteError` about the file `name`."""
    left = list(waits)
    while True:
        try:
            return send()
        except Error:
            raise
        except Exception as error:  # Each file system has its own.
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):  # Those of a copy's disk.
                raise
            if lasting := _lasting(name, error):
                raise lasting from None
            reason = _reason(error)
        if not left:
            cause = f"it could not be read in {len(waits) + 1} tries ({reason})"
            raise RemoteError(name, cause, "Check the address, the network and the server, and start again.")
        if left[0] >= _TOLD_FROM_SECONDS:
            log.warning("%s: %s. Trying again in %s seconds.", name, reason, left[0])
        sleep(left.pop(0))


def _lasting(name: str, error: Exception) -> RemoteError | None:
    """Returns None for a fault that another try may not have."""
    *_, root = _causes(error)
    status = _status(error)
    if status in (401, 403) or (status is None and isinstance(root, PermissionError)):
        return RemoteError(name, f"access is denied ({_reason(error)})", _CREDENTIALS)
    if "Credential" in type(root).__name__:
        return RemoteError(name, f"there are no credentials for it ({_reason(error)})", _CREDENTIALS)
    if status == 404 or (status is None and isinstance(root, FileNotFoundError)):
        return NotFoundError(name, "there is no such file or folder", "Check the path.")
    is_refused = status is not None and status < 500 and status not in _PASSING
    # A process that is ending takes the client's threads and connections away, and then waits for us.
    is_ending = "cannot schedule new futures" in str(root) or not threading.main_thread().is_alive()
    if is_refused or is_ending or isinstance(root, ValueError | TypeError | NotImplementedError):
        return RemoteError(
            name, f"it cannot be read ({_reason(error)})", "Check the path and storage_options."
        )
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """fsspec calls any failure to reach a URL a missing file, and has the truth as its cause."""
    while error:
        yield error
        error = error.__cause__


def _status(error: Exception) -> int | None:
    """The HTTP status, wherever a client keeps it."""
    for each in _causes(error):
        if isinstance(each, OSError) and str(each).startswith("Forbidden"):  # All that gcsfs says.
            return HTTPStatus.FORBIDDEN.value
        response = getattr(each, "response", None)
        found = [getattr(it, name, None) for it in (each, response) for name in ("status", "status_code")]
        if isinstance(response, dict):
            found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        for status in found if any(found) else [vars(each).get("code")]:
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _reason(error: Exception) -> str:
    if status := _status(error):
        return f"HTTP {status}"
    *_, root = _causes(error)
    told = " ".join(map(without_secrets, str(root).partition("\n")[0].split()))
    return f"{told:.200}" or type(root).__name__
