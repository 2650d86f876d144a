"""Checks and derives models' names, which are safe as they stand in a URL, a shell and a file name."""

import hashlib
import re
import unicodedata
from pathlib import PurePath

from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.text import quote, without_secrets

MAX_NAME_LENGTH = 64
NAME_PATTERN = rf"[A-Za-z0-9](?:[A-Za-z0-9._-]{{0,{MAX_NAME_LENGTH - 2}}}[A-Za-z0-9_-])?"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_HASH_LENGTH = 6


def is_name(name: str) -> bool:
    return re.fullmatch(NAME_PATTERN, name) is not None


def check_name(name: str) -> str:
    if not is_name(name):
        name = without_secrets(name)
        message = (
            f"{quote(name)} cannot be a model's name. Use up to {MAX_NAME_LENGTH} ASCII letters, digits, "
            f'"-", "_" and inner dots, starting with a letter or a digit, such as {_made_valid(name)}.'
        )
        raise InvalidValuesError.of_option("name", message)
    return name


def name_from(file: str) -> str:
    """Returns a file's stem, made into a valid name."""
    path = PurePath(file.replace("\\", "/"))
    if path.suffix.lower() in _COMPRESSED:
        path = PurePath(path.stem)
    return _made_valid(path.stem)


def _made_valid(text: str) -> str:
    """Returns a valid name. Text that loses letters gains its hash, so that two files do not share a model."""
    if is_name(text):
        return text
    text = unicodedata.normalize("NFD", text)  # Splits off accents, and is the same on every system.
    words = re.findall("[A-Za-z0-9]+", "".join(c for c in text if not unicodedata.combining(c)))
    if not any(c.isalnum() and not c.isascii() for c in text) and is_name("-".join(words)):
        return "-".join(words)
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_HASH_LENGTH]
    return f"{'-'.join(words)[: MAX_NAME_LENGTH - _HASH_LENGTH - 1] or 'model'}-{digest}"


def folder_of(name: str) -> str:
    """Returns a name's folder. `Price` is kept in `!price`, apart from `price` even where file names ignore case."""
    return re.sub("[A-Z]", lambda letter: "!" + letter[0].lower(), check_name(name))


def name_in(folder: str) -> str | None:
    """Reverses `folder_of`, or returns None for a folder that is no model's."""
    name = re.sub("!([a-z])", lambda letter: letter[1].upper(), folder)
    return name if is_name(name) and folder_of(name) == folder else None
