"""Finds where the cells and rows of delimited text begin and end.

A cell is quoted if a quote opens it and a quote closes it, with any quote inside doubled. Any other quote is
part of the text, as in `15" screen`. Lines end with LF, CRLF or CR.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Ints
from fitline_models.io.tables import limits

_QUOTE, _LF, _CR = b'"\n\r'
_INSIDE = rb'(?:[^"]++|"")*+'
_PLAIN_LINE = re.compile(rb'([^"\r\n]*+)(?:\r\n?|\n|\Z)')
CACHED_BYTES = 2**19  # Working on this many bytes at a time stays in the processor's cache.


def positions(text: bytes, byte: int) -> Ints:
    if byte not in text:
        return np.empty(0, np.int64)
    codes = np.frombuffer(text, np.uint8)
    starts = range(0, len(codes), CACHED_BYTES)
    return np.concatenate([(codes[at : at + CACHED_BYTES] == byte).nonzero()[0] + at for at in starts])


def line_ends(text: bytes) -> Ints:
    """Returns the position of the last byte of every line break."""
    feeds, returns = positions(text, _LF), positions(text, _CR)
    if not len(returns):
        return feeds
    alone = returns[np.frombuffer(text, np.uint8).take(returns + 1, mode="clip") != _LF]
    return np.sort(np.concatenate([feeds, alone])) if len(alone) else feeds


def count_lines(text: bytes) -> int:
    """Counts the line breaks."""
    if _CR in text:
        return len(line_ends(text))
    codes, starts = np.frombuffer(text, np.uint8), range(0, len(text), CACHED_BYTES)
    return sum(int(np.count_nonzero(codes[at : at + CACHED_BYTES] == _LF)) for at in starts)


def unquoted(places: Ints, quotes: Ints) -> Ints:
    """Returns those of `places` that come after an even number of `quotes`."""
    return places[np.searchsorted(quotes, places) % 2 == 0] if len(quotes) else places


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str

    def _pattern(self, template: bytes) -> re.Pattern[bytes]:
        """Compiles a template, in which STOP is what ends a cell and PAD is the space allowed around a quoted one."""
        stop = re.escape(self.delimiter.encode()) + rb"\r\n"
        pad = b"" if self.delimiter == " " else b" *+"
        return re.compile(template.replace(b"INSIDE", _INSIDE).replace(b"PAD", pad).replace(b"STOP", stop))

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        return self._pattern(rb'(?:PAD"(INSIDE)"PAD(?![^STOP])|([^STOP]*+))(\r\n|[STOP]|\Z)')

    @cached_property
    def _cell_with_quotes(self) -> re.Pattern[bytes]:
        return self._pattern(
            rb'(?:PAD(?P<quoted>"INSIDE")PAD(?![^STOP])'
            rb'|PAD(?P<unfinished>"INSIDE\Z)|(?P<literal>[^STOP"]*+"[^STOP]*+))'
        )

    def rows(self, text: bytes, start: int) -> Iterator[tuple[list[str], int]]:
        """Yields each row's cells, and where the next row starts. It is slow, and meant for the first rows."""
        while start < len(text):
            if plain := _PLAIN_LINE.match(text, start):
                start = plain.end()
                yield plain[1].decode().split(self.delimiter, 2 * limits.MAX_COLUMNS), start
                continue
            cells = []
            for cell in self._cell.finditer(text, start):
                cells.append((cell[2] if cell[1] is None else cell[1].replace(b'""', b'"')).decode())
                if cell[3] != self.delimiter.encode() or len(cells) > 2 * limits.MAX_COLUMNS:
                    start = cell.end()
                    break
            yield cells, start

    def last_row_end(self, text: bytes) -> int:
        """Returns how many bytes of `text`, which ends with a line break, are whole rows."""
        quotes = positions(text, _QUOTE)
        if not self._is_strict(text, quotes):
            cells = self._cells_with_quotes(text)
            spans = [cell.span() for cell in cells if cell.lastgroup != "literal"]
            quotes = np.array(spans, np.int64).ravel()
        elif len(quotes) % 2 == 0:
            return len(text)
        ends = unquoted(line_ends(text), quotes)
        return int(ends[-1]) + 1 if len(ends) else 0

    def strict(self, text: bytes) -> tuple[bytes, Ints]:
        """Returns the same cells as RFC 4180 spells them, and where the quotes then are.

        A quote that opens a cell and never closes it is the last one, and makes their count odd.
        """
        quotes = positions(text, _QUOTE)
        if self._is_strict(text, quotes):
            return text, quotes
        parts, done = [], 0
        for cell in self._cells_with_quotes(text):
            parts.append(text[done : cell.start()])
            done, spelt = cell.end(), cell[0].strip(b" ")
            if cell.lastgroup == "quoted":
                parts.append(spelt)
            elif cell.lastgroup == "unfinished" or (spelt.startswith(b'"') and spelt.count(b'"') == 1):
                parts.append(b'"')
                break
            else:
                parts.append(b'"' + cell[0].replace(b'"', b'""') + b'"')
        else:
            parts.append(text[done:])
        text = b"".join(parts)
        return text, positions(text, _QUOTE)

    def _cells_with_quotes(self, text: bytes) -> Iterator[re.Match[bytes]]:
        """Jumps from quote to quote, which is many times faster than a search by pattern."""
        delimiter, find_last, done = ord(self.delimiter), text.rfind, 0
        while (quote := text.find(_QUOTE, done)) >= 0:
            start = max(done, find_last(delimiter, done, quote) + 1)
            start = max(start, find_last(_LF, start, quote) + 1, find_last(_CR, start, quote) + 1)
            cell = self._cell_with_quotes.match(text, start)
            assert cell is not None
            yield cell
            done = cell.end()

    def _is_strict(self, text: bytes, quotes: Ints) -> bool:
        """Tells whether every quote opens a cell, closes one, or is doubled inside one."""
        if not len(quotes):
            return True
        codes = np.frombuffer(text, np.uint8)
        allowed = np.zeros(256, bool)
        allowed[[ord(self.delimiter), _QUOTE, _LF, _CR]] = True
        neighbours = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
        return bool(allowed[codes.take(neighbours, mode="clip")].all())
