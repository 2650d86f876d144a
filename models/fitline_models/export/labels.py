"""Lists each text that a category accepts, for the gate and for formats that cannot run Fitline's own code."""

import unicodedata

from fitline_models.core.literals.spelling import TRUTH_WORDS
from fitline_models.model.terms.features import CategoryFeature

MOST_INLINE = 2_500  # An export tests this many labels or coefficients one by one. More become a table to look up.


def code_of_text(feature: CategoryFeature, text: str) -> int | None:
    """Returns the code that `/predict` gives this text, or None if it refuses it."""
    label = feature.spelling.label(text)
    code = feature.code_of(label)
    return other_code(feature) if code is None and label is not None else code


def other_code(feature: CategoryFeature) -> int | None:
    """Returns the code of any text that `listed_texts` leaves out, or None if it is refused."""
    return feature.unseen_code if feature.accepts_unseen else None


def listed_texts(feature: CategoryFeature) -> dict[str, int | None]:
    """Returns the labels, and the words for missing, yes and no, wherever they differ from any other text.

    Pooled labels rarely do, so the many rare values of a column are not copied into an export.
    """
    spelling = feature.spelling
    texts = [*feature.levels, *feature.pooled, *feature.retired, *sorted(spelling.missing_labels)]
    texts += [*spelling.na, *(TRUTH_WORDS if spelling.truth else ())]
    texts += [unicodedata.normalize("NFD", text) for text in texts if not text.isascii()]  # As macOS writes accents.
    codes = {text: code_of_text(feature, text) for text in texts}
    return {text: code for text, code in codes.items() if code != other_code(feature)}
