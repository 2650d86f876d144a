"""The limit on a model's size. Memory grows with the square of its terms, and time with the cube."""

from collections import Counter

from fitline_models.errors import InputError
from fitline_models.terms.encoder import Encoder
from fitline_models.text import listing, quote

MAX_TERMS = 2_500


def check_terms(encoder: Encoder) -> None:
    """Counts without building them, since the pairs of thousands of features are millions."""
    own = {each.name: 1 for each in encoder.numbers} | {each.name: each.average - 1 for each in encoder.categories}
    plain = sum(own.values())
    terms = Counter(own)
    terms.update({each.name: encoder.degree - 1 for each in encoder.numbers})
    total = terms.total()
    if encoder.interactions:
        pairs = {name: count * (plain - count) for name, count in own.items()}
        terms.update(pairs)
        total += sum(pairs.values()) // 2
    if total <= MAX_TERMS:
        return
    culprits = listing([f"{quote(name)} ({count:,})" for name, count in terms.most_common()], 5)
    fixes = ["Leave columns out with --exclude"]
    fixes += ["lower --degree"] * (encoder.degree > 1) + ["drop --interactions"] * encoder.interactions
    raise InputError(
        f"This model would have {total:,} terms, and the limit is {MAX_TERMS:,}. "
        f"Most come from {culprits}. {', or '.join(fixes)}."
    )
