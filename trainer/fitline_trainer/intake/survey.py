"""The first pass: parse every piece, and collect what its cells say about each column's spelling."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from fitline_models.cells.evidence import Evidence, gather
from fitline_models.cells.parsing import cells_of
from fitline_models.cells.places import Places, Witness
from fitline_models.cells.spelling import Spelling
from fitline_models.tables.table import Piece, Table
from fitline_trainer.data.parallel import Pool
from fitline_trainer.intake.segments import Reading, Segment, shelve


@dataclass
class Survey:
    evidence: dict[str, Evidence]
    segments: list[Segment] = field(default_factory=list)
    short_rows: Witness | None = None  # Those with fewer cells than the header.

    def absorb(self, later: "Survey") -> None:
        for key, evidence in later.evidence.items():
            self.evidence[key].absorb(evidence)
        self.segments += later.segments
        if later.short_rows:
            self.short_rows = self.short_rows + later.short_rows if self.short_rows else later.short_rows


def survey(
    table: Table, reading: Reading, spellings: dict[str, Spelling], pool: Pool, advance: Callable[[float], None]
) -> Survey:
    """Gathers evidence on the columns that `spellings` names."""
    whole = Survey({key: Evidence() for key in spellings})
    results = pool.map(partial(_survey_piece, reading, spellings), list(enumerate(table.pieces)))
    for done, result in enumerate(results, 1):
        whole.absorb(result)
        advance(done / len(table.pieces))
    return whole


def _survey_piece(reading: Reading, spellings: dict[str, Spelling], numbered: tuple[int, Piece]) -> Survey:
    index, piece = numbered
    cells, segments = shelve(reading, index, piece)
    places, short = Places(piece, cells.lines), cells.short_lines
    evidence = {
        key: gather(cells_of(cells.frame, key), places, spelling, closely=key in reading.as_text)
        for key, spelling in spellings.items()
    }
    return Survey(evidence, segments, Witness(len(short), Places(piece, short)[0]) if len(short) else None)
