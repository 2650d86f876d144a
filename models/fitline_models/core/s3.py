"""Sets up the S3 client of both the store and tables, and puts its errors in plain words."""

import os
import re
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
RETRIES = 6  # The client repeats a request that got no answer, a 408, 429 or 5xx, after growing pauses.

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


class NoAnswerError(S3Error):
    """The request got no answer, so it may or may not have taken effect."""


def aws_variables() -> Variables:
    return frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))


def request(
    bucket: str, call: Callable[[S3Store], Result], *, large: bool = False, variables: Variables | None = None
) -> Result:
    """Runs `call` with the bucket's client, and turns its failure into an `S3Error`.

    `FileNotFoundError` and obstore's `PreconditionError` and `AlreadyExistsError` are answers, and pass through.
    """
    if not re.fullmatch("[A-Za-z0-9_.-]+", bucket):
        raise S3Error("that is not a bucket's name. Use letters, digits, dots and dashes.")
    silence = TRANSFER_SECONDS if large else SILENCE_SECONDS
    try:
        return call(_client(bucket, aws_variables() if variables is None else variables, silence, os.getpid()))
    except (BaseError, OSError) as error:
        if _is_an_answer(error):
            raise
        raise (S3Error if _answer(error) else NoAnswerError)(explained(error)) from error


def explained(error: Exception) -> str:
    """Returns the cause and the advice, without the addresses, timings and request ids of the client's message."""
    if "api/token" in str(error) or "security-credentials" in str(error):  # The last resort: the machine's own role.
        return f"no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. {_NO_PROFILES}"
    if not (answer := _answer(error)):
        return "the server did not answer. Check AWS_ENDPOINT_URL, AWS_REGION and the network."
    advice = (advice for answers, advice in _ADVICE.items() if re.fullmatch(answers, answer))
    return f"the server answered {answer}. {next(advice, 'Check the bucket, AWS_REGION and the credentials.')}"


def settings_from(environment: Mapping[str, str]) -> dict[str, Any]:
    """Returns the client's settings, stripped: a secret that was read from a file often ends in a line break."""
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


@lru_cache(maxsize=16)
def _client(bucket: str, variables: Variables, silence: int, pid: int) -> S3Store:
    """Returns a client, which is cached for its connections. Those do not survive a fork, hence `pid`."""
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
            "max_retries": RETRIES,
            "retry_timeout": timedelta(seconds=2 * silence),
            "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=2), "base": 2},
        },
        **settings,
    )
