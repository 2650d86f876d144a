"""The S3 client of both the store and tables: its settings, its retries, and its errors in plain words."""

import os
import random
import re
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

Result = TypeVar("Result")
Variables = frozenset[tuple[str, str]]

CONNECT_SECONDS = 2
SILENCE_SECONDS = 5  # A small request is given up when the server says nothing for this long.
TRANSFER_SECONDS = 60  # The same for a large one, whose sending counts as silence.
# How long a request is tried again, counted from its first failure: when the server asks for that, and when
# there is no answer at all, which is more often a wrong address or an outage that should be reported soon.
BUSY_SECONDS = 30.0
UNREACHABLE_SECONDS = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 4.0
_BUSY = re.compile(r"status code: (408|409|429|500|502|503|504)\b|<Code>(RequestTimeout|ConditionalRequestConflict)<")

# The client panics on what cannot go into a URL or a header, so these are checked first.
_WORD = "[!-~]+"
_ADDRESS = r"(?i)https?://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:([0-5]?[0-9]{1,4}|6[0-5][0-9]{3}))?(/[a-z0-9_.~/-]*)?"
_SETTINGS = {  # By the client's name: the variables in their order of precedence, the pattern, and what is wanted.
    "endpoint": (("AWS_ENDPOINT_URL", "AWS_ENDPOINT"), _ADDRESS, "an address that starts with https:// or http://"),
    "region": (("AWS_REGION", "AWS_DEFAULT_REGION"), "[A-Za-z0-9_.-]+", "a region, such as eu-west-1"),
    "access_key_id": (("AWS_ACCESS_KEY_ID",), _WORD, "ASCII with no spaces"),
    "secret_access_key": (("AWS_SECRET_ACCESS_KEY",), ".+", "one line"),
    "session_token": (("AWS_SESSION_TOKEN",), _WORD, "ASCII with no spaces"),
}
_NO_PROFILES = (
    'Profiles and SSO are not read. To use one, first run: eval "$(aws configure export-credentials --format env)"'
)
_REGION = "Set AWS_REGION to the bucket's region."
_KEYS = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN."
_ADVICE = {
    "AccessDenied|403": "Check the credentials, and that they may list, get, put and delete there.",
    "AuthorizationHeaderMalformed|PermanentRedirect|IllegalLocationConstraintException|a redirect": _REGION,
    "InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|401": _KEYS,
    "NoSuchBucket": "Create the bucket, or check its name.",
    "SlowDown|InternalError|ServiceUnavailable|ConditionalRequestConflict|409|429|50.": "Try again later.",
}


class S3Error(Exception):
    """Says "the cause. The advice." Callers put in front what could not be done, and raise their own error."""


def aws_variables() -> Variables:
    return frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))


def request(
    bucket: str,
    call: Callable[[S3Store], Result],
    *,
    large: bool = False,
    once: bool = False,
    variables: Variables | None = None,
) -> Result:
    """Runs `call` with the bucket's client, again and again while a failure may pass.

    A call that consumes a stream is run `once`, and the client then repeats each part's request itself.
    `FileNotFoundError` and obstore's `PreconditionError` and `AlreadyExistsError` are answers, and pass through.
    """
    client = _client(bucket, aws_variables() if variables is None else variables, large or once, once)
    first_failure, pause = None, _FIRST_PAUSE
    while True:
        try:
            return call(client)
        except (BaseError, OSError) as error:
            busy = _BUSY.search(str(error))
            if not busy and _is_an_answer(error):
                raise
            first_failure = first_failure or time.monotonic()
            patience = BUSY_SECONDS if busy else 0 if _answer(error) else UNREACHABLE_SECONDS
            if once or not patience or time.monotonic() - first_failure > patience:
                raise S3Error(explained(error)) from error
        time.sleep(pause * random.uniform(0.5, 1))  # Jitter keeps rivals from coming back together.
        pause = min(2 * pause, _LONGEST_PAUSE)


def explained(error: Exception) -> str:
    """The same words each time, without the addresses, timings and request ids of the client's message."""
    if "api/token" in str(error) or "security-credentials" in str(error):  # The last resort: the machine's own role.
        return f"no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. {_NO_PROFILES}"
    if not (answer := _answer(error)):
        return "the server did not answer. Check AWS_ENDPOINT_URL, AWS_REGION and the network."
    advice = (advice for answers, advice in _ADVICE.items() if re.fullmatch(answers, answer))
    return f"the server answered {answer}. {next(advice, 'Check the bucket, AWS_REGION and the credentials.')}"


def settings_from(environment: Mapping[str, str]) -> dict[str, Any]:
    """Outer white space is dropped: a secret that was read from a file often ends in a line break."""
    settings = {}
    for setting, (variables, pattern, wanted) in _SETTINGS.items():
        for variable in reversed(variables):
            if value := environment.get(variable, "").strip():
                if not re.fullmatch(pattern, value):
                    raise S3Error(f"{variable} is not valid. It must be {wanted}.")
                settings[setting] = value
    if environment.get("AWS_PROFILE") and "access_key_id" not in settings:  # Or another identity would be used.
        raise S3Error(f"AWS_PROFILE is set, and AWS_ACCESS_KEY_ID is not. {_NO_PROFILES}")
    return settings


def _is_an_answer(error: Exception) -> bool:
    if isinstance(error, FileNotFoundError):
        return "NoSuchBucket" not in str(error)
    return isinstance(error, AlreadyExistsError | PreconditionError)


def _answer(error: Exception) -> str | None:
    if found := re.search(r"<Code>(\w+)</Code>|\(code: (\w+)\)", str(error)):
        return found[1] or found[2]
    if found := re.search(r"status code: (\d+)", str(error)):
        return found[1]
    return "a redirect" if "redirect" in str(error).lower() else None


def _client(bucket: str, variables: Variables, large: bool, repeating: bool) -> S3Store:
    if not re.fullmatch("[A-Za-z0-9_.-]+", bucket):
        raise S3Error("that is not a bucket's name. Use letters, digits, dots and dashes.")
    return _connect(bucket, variables, TRANSFER_SECONDS if large else SILENCE_SECONDS, repeating, os.getpid())


@lru_cache(maxsize=16)
def _connect(bucket: str, variables: Variables, silence: int, repeating: bool, pid: int) -> S3Store:
    """Kept for its connections, which do not survive a fork."""
    settings = settings_from(dict(variables))
    return S3Store(
        bucket,
        client_options={
            "allow_http": settings.get("endpoint", "").lower().startswith("http://"),
            "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
            "read_timeout": timedelta(seconds=silence),
            "timeout": timedelta(hours=1),
        },
        retry_config={
            "max_retries": 12 if repeating else 0,
            "retry_timeout": timedelta(seconds=TRANSFER_SECONDS + BUSY_SECONDS),
            "backoff": {
                "init_backoff": timedelta(seconds=_FIRST_PAUSE),
                "max_backoff": timedelta(seconds=_LONGEST_PAUSE),
                "base": 4,
            },
        },
        **settings,
    )
