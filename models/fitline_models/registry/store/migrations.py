"""Older formats, converted as they are read. What is stored is never rewritten."""

from typing import Any

from fitline_models.model.families.link import Link
from fitline_models.model.terms.features import CategoryFeature
from fitline_models.model.terms.polynomial import polynomial_terms


def upgraded(tag: str, fields: dict[str, Any], written_in: int) -> dict[str, Any]:
    """The fields of one object, whose own parts are already built, as today's class takes them."""
    if written_in == 1 and tag == "Encoder":
        features, degree, interactions = fields["features"], fields.pop("degree"), fields.pop("interactions")
        firsts = {at: each.code_names[0] for at, each in enumerate(features) if isinstance(each, CategoryFeature)}
        fields["terms"] = tuple(polynomial_terms(features, degree, interactions, fields["intercept"], firsts))
    if written_in == 1 and tag == "Model":
        fields["link"] = Link("log" if fields.pop("log_target") else "identity")
    if tag == "Link" and "log" in fields:
        fields["function"] = "log" if fields.pop("log") else "identity"
    if tag == "Recipe" and not isinstance(column := fields.get("id", ()), tuple):
        fields["id"] = (column,) if column else ()
    return fields
