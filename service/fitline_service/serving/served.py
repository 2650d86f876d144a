"""Defines the keys of the notes that a route leaves in a request's WSGI environment, for monitoring."""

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
