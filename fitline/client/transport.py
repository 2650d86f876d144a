"""Sends requests to a running service, and turns every way that one can fail into a Fitline error of one line."""

import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from requests.adapters import HTTPAdapter
from urllib3.fields import format_multipart_header_param
from urllib3.util import Retry

from fitline_models.core import errors
from fitline_models.core.documents import ProblemDocument
from fitline_models.core.errors import Fault, FitlineError, InputError, Remedy, StoreError
from fitline_models.core.text import without_secrets
from fitline_models.io.tables.blobs import Blob, blocks
from fitline_trainer.progress import Progress

Answer = TypeVar("Answer")

_TIMEOUTS = 15, 600  # Seconds of silence: while connecting or sending, and while waiting for the answer.
_TRANSIENT_STATUSES = 502, 503, 504
# Every PUT may be repeated: an upload goes under a reserved id, so it makes one job however often it arrives.
_RETRIES = Retry(
    3, connect=2, other=0, allowed_methods=("GET", "PUT"), status_forcelist=_TRANSIENT_STATUSES, backoff_factor=0.25,
    raise_on_status=False, respect_retry_after_header=False,
)  # fmt: skip
_ERRORS = {400: "UnreadableError", 404: "NotFoundError", 409: "ConflictError", 413: "TooLargeError", 422: "InputError"}


class UnavailableError(StoreError):
    """The service did not answer, or cannot just now. A later try may succeed."""


class Transport:
    """Holds a service's address and its token, which is sent there and nowhere else."""

    def __init__(self, url: str) -> None:
        if not re.fullmatch(r"(?i)https?://[^\s/?#@]+(/[^\s?#@]*)?", url):
            raise InputError(
                f"{without_secrets(url)} cannot be a store. Give the address alone, and set FITLINE_TOKEN."
            )
        self.url = url.rstrip("/")
        self._variable = "FITLINE_TOKEN" if os.environ.get("FITLINE_TOKEN") else "FITLINE_READ_TOKEN"
        self._token = os.environ.get(self._variable, "").strip()
        if not re.fullmatch("[!-~]*", self._token):  # The library's own refusal would quote it.
            raise InputError(f"{self._variable} must be ASCII, with no spaces.")
        self._session = requests.Session()
        self._session.auth = self._authorize  # It also keeps ~/.netrc out.
        self._session.trust_env = url.lower().startswith("https")  # A proxy would read the token in plain HTTP.
        self._session.headers["Connection"] = "close"  # Calls are few, and none then meets a stale connection.
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=_RETRIES))

    def document(self, kind: type[Answer], method: str, path: str, **request: Any) -> Answer:
        try:
            return msgspec.json.decode(self.send(method, path, **request), type=kind)
        except msgspec.DecodeError:
            raise self._not_fitline() from None

    def send(self, method: str, path: str, **request: Any) -> bytes:
        """Returns the body of a successful answer. `request` holds the keywords of `requests.request`."""
        request |= {"timeout": _TIMEOUTS, "allow_redirects": False, "verify": os.environ.get("SSL_CERT_FILE") or True}
        try:
            answer = self._session.request(method, self.url + path, **request)
        except requests.exceptions.SSLError as error:
            advice = "Check the address, or name your authority's certificate in SSL_CERT_FILE."
            raise StoreError(f"TLS with {self.url} failed: {_cause(error)}. {advice}") from None
        except OSError as error:
            advice = "Check the address, and that the service is running."
            raise UnavailableError(f"{self.url} cannot be reached: {_cause(error)}. {advice}") from None
        if answer.status_code >= 300:
            raise self._refusal(answer)
        if "html" in answer.headers.get("Content-Type", ""):
            raise StoreError(f"{self.url} answered with a web page, perhaps a proxy's sign-in. Check the address.")
        return answer.content

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _refusal(self, answer: requests.Response) -> FitlineError:
        status = answer.status_code
        if answer.is_redirect:
            target = urlsplit(answer.headers["Location"])
            place = f"{target.scheme}://{target.hostname}" if target.hostname else "another path"
            return StoreError(f"{self.url} redirects to {place}, where the token is not sent. Give the final address.")
        kind = UnavailableError if status in _TRANSIENT_STATUSES else StoreError
        with suppress(msgspec.DecodeError):
            problem = msgspec.json.decode(answer.content, type=ProblemDocument)
            if status == 401:
                token = f"refused the token in {self._variable}" if self._token else "needs a token in FITLINE_TOKEN"
                return StoreError(f"{self.url} {token}. On the service's machine, `fitline token` prints it.")
            if status == 405 or problem.detail.startswith("There is no such route"):
                return self._not_fitline()
            if status not in _ERRORS:
                return kind(problem.detail)
            name = "InvalidValuesError" if problem.errors else _ERRORS[status]
            return remote_error(name, problem.detail, problem.errors or (), problem.remedies or ())
        advice = (
            "Raise its limit on a body's size." if status == 413 else "Check the address, the proxy and the service."
        )
        return kind(f"{self.url} answered {status}, from a proxy or another program, not from Fitline. {advice}")

    def _not_fitline(self) -> StoreError:
        return StoreError(f"{self.url} does not answer as this release of Fitline does. Check the address, or upgrade.")


def remote_error(name: str | None, message: str, faults: Sequence[Fault], remedies: Sequence[Remedy]) -> FitlineError:
    """Returns the error that the service raised, given the name of its class."""
    kind = getattr(errors, name or "", None)
    if kind is errors.InvalidValuesError:
        return errors.InvalidValuesError(faults, message).offering(*remedies)
    if isinstance(kind, type) and issubclass(kind, FitlineError):
        return kind(message).offering(*remedies)
    return FitlineError(message)


def _cause(error: BaseException) -> str:
    """Returns the words of the innermost error, such as "Connection refused"."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error).rstrip(".")


class Multipart:
    """Streams a form and its files. A retry can iterate it again, and no file is ever held whole."""

    def __init__(
        self, form: Mapping[str, Any], files: Sequence[Blob], progress: Progress, media_type: str = ""
    ) -> None:
        self._boundary, self._progress = secrets.token_hex(16), progress
        self.headers = {"Content-Type": f"multipart/form-data; boundary={self._boundary}"}
        self._parts: list[bytes | Blob] = []
        for name, value in form.items():
            for each in value if isinstance(value, tuple | list) else [value] * (value is not None):
                self._parts += [self._head(f'name="{name}"\r\n'), f"{each}\r\n".encode(errors="replace")]
        for file in files:
            named = format_multipart_header_param("filename", file.name.replace("\\", "/"))
            typed = f"Content-Type: {media_type}\r\n" if media_type else ""
            self._parts += [self._head(f'name="file"; {named}\r\n{typed}'), file, b"\r\n"]
        self._parts.append(f"--{self._boundary}--\r\n".encode())

    def __len__(self) -> int:
        return sum(len(part) if isinstance(part, bytes) else part.size for part in self._parts)

    def __iter__(self) -> Iterator[bytes]:
        sent, total = 0, len(self)
        for part in self._parts:
            for block in [part] if isinstance(part, bytes) else blocks(part):
                yield block
                self._progress.advance("Uploading", (sent := sent + len(block)) / total)

    def _head(self, rest: str) -> bytes:
        return f"--{self._boundary}\r\nContent-Disposition: form-data; {rest}\r\n".encode(errors="replace")
