"""Defines what an operator can set. Each field is also the environment variable FITLINE_ and its name."""

import os
from dataclasses import dataclass, field
from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate

from fitline_models.core.errors import InputError
from fitline_models.io.tables.limits import MB
from fitline_models.model.recipe_schema import first_message
from fitline_models.registry.jobs import MAX_UPLOAD_BYTES


@dataclass(frozen=True, kw_only=True)
class Settings:
    store: str | os.PathLike[str] | None = None
    host: str | None = None  # The address that `fitline serve` binds. None under any other server.
    default_model: str | None = None
    # Even settings that are made by hand heed the environment's tokens. With no admin token, writes are refused.
    token: str | None = field(default_factory=lambda: os.environ.get("FITLINE_TOKEN"), repr=False)
    read_token: str | None = field(default_factory=lambda: os.environ.get("FITLINE_READ_TOKEN"), repr=False)
    open_reads: bool = False
    allowed_hosts: tuple[str, ...] = ()
    max_body: int = 32 * MB
    max_upload: int = MAX_UPLOAD_BYTES
    max_rows: int = 1_000_000
    client_timeout: float = 30.0  # Seconds that a client may stall in the middle of a request or answer.
    keep_alive: float = 620.0  # A proxy must close an idle connection first, and Google's waits 600 seconds.
    drift: bool = True
    access_log: bool = True


class _Megabytes(fields.Float):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> int:
        return int(super()._deserialize(value, attr, data, **kwargs) * MB)


class _HostNames(fields.Field[tuple[str, ...]]):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> tuple[str, ...]:
        return tuple(value.lower().replace(",", " ").split())


_POSITIVE = validate.Range(0, min_inclusive=False)


class _Environment(Schema):
    default_model = fields.Function(deserialize=lambda name: name or None, data_key="FITLINE_DEFAULT_MODEL")
    open_reads = fields.Boolean(data_key="FITLINE_OPEN_READS")
    allowed_hosts = _HostNames(data_key="FITLINE_ALLOWED_HOSTS")
    max_body = _Megabytes(data_key="FITLINE_MAX_BODY_MB", validate=_POSITIVE)
    max_upload = _Megabytes(data_key="FITLINE_MAX_UPLOAD_MB", validate=_POSITIVE)
    max_rows = fields.Integer(data_key="FITLINE_MAX_ROWS", validate=_POSITIVE)
    client_timeout = fields.Float(data_key="FITLINE_CLIENT_TIMEOUT", validate=_POSITIVE)
    keep_alive = fields.Float(data_key="FITLINE_KEEP_ALIVE", validate=_POSITIVE)
    drift = fields.Boolean(data_key="FITLINE_DRIFT")
    access_log = fields.Boolean(data_key="FITLINE_ACCESS_LOG")


def read_settings(**given: Any) -> Settings:
    """Reads the environment's settings, except for those `given`."""
    try:
        return Settings(**_Environment().load(dict(os.environ), unknown=EXCLUDE) | given)
    except ValidationError as error:
        name, messages = next(iter(error.messages_dict.items()))
        raise InputError(f"{name}: {first_message(messages)}") from None
