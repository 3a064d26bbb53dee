"""HTTP downloads with a total timeout, retries, and a diagnosis of each failure."""

import ssl
import threading
import time
from concurrent.futures import Future
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from http.client import IncompleteRead
from typing import NamedTuple
from urllib.error import HTTPError, URLError

# The longest wait, in seconds, for a connection or for the next bytes.
READ_TIMEOUT = 15.0
# The longest duration, in seconds, of all attempts at one URL.
TOTAL_TIMEOUT = 300.0
# The delay, in seconds, before each retry, unless the server's Retry-After is longer.
RETRY_DELAYS = (1.0, 2.0)


class DownloadError(Exception):
    """A failed download. The message is the cause, as a clause without a full stop."""


class _Failure(NamedTuple):
    """The diagnosis of a failed request."""

    cause: str
    is_retryable: bool = False
    retry_after: float = 0  # the delay that the server requests, in seconds


def fetch_url(url: str) -> bytes:
    """Return the content at `url`, retrying after a transient failure, or raise a DownloadError."""
    if not url.startswith(("https://", "http://")):
        raise DownloadError(f"{url!r} is not an HTTP or HTTPS URL")
    deadline = time.monotonic() + TOTAL_TIMEOUT
    remaining_delays = list(RETRY_DELAYS)
    while True:
        try:
            return _fetch_before_deadline(url, deadline)
        except Exception as error:
            failure = _classify_failure(error)
            if not (failure.is_retryable and remaining_delays):
                raise DownloadError(failure.cause) from error
            if failure.retry_after > max(0, deadline - time.monotonic()):
                raise DownloadError(
                    f"{failure.cause}, and allows a retry only after {failure.retry_after:,.0f} s"
                ) from error
        time.sleep(max(remaining_delays.pop(0), failure.retry_after))


def _fetch_before_deadline(url: str, deadline: float) -> bytes:
    """Make one request, and stop waiting at `deadline`, a value of `time.monotonic`.

    The socket's timeout does not end a response that keeps arriving slowly, so the request runs in a
    daemon thread, which can be abandoned.
    """
    from urllib.request import urlopen

    import certifi

    context = ssl.create_default_context()  # the system's certificate authorities, or those in SSL_CERT_FILE
    context.load_verify_locations(certifi.where())  # python.org's build for macOS has none
    result: Future[bytes] = Future()

    def send_request() -> None:
        try:
            with urlopen(url, timeout=READ_TIMEOUT, context=context) as response:
                result.set_result(response.read())
        except Exception as error:
            result.set_exception(error)

    thread = threading.Thread(target=send_request, daemon=True)
    thread.start()
    thread.join(max(0, deadline - time.monotonic()))
    if not result.done():
        raise DownloadError(f"the download took longer than {TOTAL_TIMEOUT:g} s")
    return result.result()


def _classify_failure(error: BaseException) -> _Failure:
    """Describe the cause of `error`. Server errors, rate limits and interrupted transfers are retryable."""
    if isinstance(error, HTTPError):
        is_retryable = (
            error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code == HTTPStatus.TOO_MANY_REQUESTS
        )
        cause = f"the server answered HTTP {error.code} ({error.reason})"
        return _Failure(cause, is_retryable, _parse_retry_after(error.headers.get("Retry-After", "")))
    if isinstance(error, URLError) and isinstance(error.reason, BaseException):
        error = error.reason
    match error:
        case ssl.SSLCertVerificationError():
            advice = "if your network has a private certificate authority, name its file in SSL_CERT_FILE"
            return _Failure(
                f"the server's certificate could not be verified ({error.verify_message}; {advice})"
            )
        case TimeoutError():
            return _Failure(f"the connection timed out: the server sent nothing for {READ_TIMEOUT:g} s")
        case IncompleteRead() | ConnectionResetError():
            return _Failure("the connection was closed before the response was complete", is_retryable=True)
        case OSError():
            return _Failure(f"no connection to the server ({error.strerror or error})")
    return _Failure(str(error).rstrip("."))


def _parse_retry_after(header: str) -> float:
    """Return the seconds to wait, from a number of seconds or an HTTP date. An invalid header gives 0."""
    if header.strip().isdecimal():
        return float(header)
    date = parsedate_tz(header)
    return max(0, mktime_tz(date) - time.time()) if date else 0
