"""Converts older formats as they are read. What is stored is never rewritten."""

from typing import Any

import numpy as np

from fitline_models.core.literals.spelling import plain_numeral
from fitline_models.core.text import fold
from fitline_models.model.families.link import Link
from fitline_models.model.terms.features import CategoryFeature
from fitline_models.model.terms.polynomial import polynomial_terms
from fitline_models.registry.job import JobFile


def upgraded(tag: str, fields: dict[str, Any], written_in: int) -> dict[str, Any]:
    """Returns one object's fields as today's class takes them. Its nested objects are already converted."""
    if written_in == 1 and tag == "Encoder":
        features, degree, interactions = fields["features"], fields.pop("degree"), fields.pop("interactions")
        firsts = {at: each.code_names[0] for at, each in enumerate(features) if isinstance(each, CategoryFeature)}
        fields["terms"] = tuple(polynomial_terms(features, degree, interactions, fields["intercept"], firsts))
    if written_in == 1 and tag == "Model":
        fields["link"] = Link("log" if fields.pop("log_target") else "identity")
    if written_in == 1 and tag == "Record":
        fields["effects_omit_pairs"] = True
    if written_in < 3 and tag == "CategoryFeature":
        respelt = enumerate(map(_respelt, fields["levels"]))
        fields["aliases"] = tuple((alias, code) for code, alias in respelt if alias)
    if tag == "Link" and "log" in fields:
        fields["function"] = "log" if fields.pop("log") else "identity"
    if tag == "Recipe" and not isinstance(column := fields.get("id", ()), tuple):
        fields["id"] = (column,) if column else ()
    if tag == "Job" and "file" in fields:
        fields["files"] = (JobFile(fields.pop("file"), fields.pop("media_type"), size=None),)
    return fields


def _respelt(label: str) -> str | None:
    """Returns today's reading of a label that was stored as Python's bytes, or as a widened 32-bit float."""
    if label.startswith("b'") and label.endswith("'"):
        return fold(label[2:-1])
    if len(label) > 12 and "." in label and plain_numeral(label) and abs(value := float(label)) < 1e38:
        return str(np.float32(value)) if float(np.float32(value)) == value else None
    return None
