"""How a route tells monitoring what it did. The note travels in the request's WSGI environment."""

from wsgiref.types import WSGIEnvironment

from fitline_models.core.rows import Rows
from fitline_models.inference.prediction import Prediction

ROUTE = "fitline.route"  # The rule that matched, such as /models/<name>.
REQUEST_ID = "fitline.request_id"
VERSION = "fitline.version"
ROWS = "fitline.rows"
SKIPPED = "fitline.skipped"
ASKED = "fitline.asked"  # The rows that were to be predicted, even if the request is then refused.
PREDICTED = "fitline.predicted"  # The rows and the prediction of each piece.
UNSENT = "fitline.unsent"  # The candidate's answer was sent instead of those predictions.
FOLLOWS_LIVE = "fitline.follows_live"  # The request named no version, so a candidate may take part.

# Route, method, status, model and version. A plain tuple, because every request makes one.
Kind = tuple[str, str, int, str | None, int | None]


def note_scored(environ: WSGIEnvironment, rows: int, skipped: int = 0) -> None:
    """Call once for a request, or once for each piece of it. `rows` includes those that were skipped."""
    environ[ROWS] = environ.get(ROWS, 0) + rows - skipped
    if skipped:
        environ[SKIPPED] = environ.get(SKIPPED, 0) + skipped


def note_predicted(environ: WSGIEnvironment, rows: Rows, prediction: Prediction) -> None:
    """Call once for a request, or once for each piece of it. Neither argument may change afterwards."""
    if count := len(rows.numbers):
        note_scored(environ, count, prediction.skipped)
        environ.setdefault(PREDICTED, []).append((rows, prediction))
