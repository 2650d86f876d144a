"""Converts older formats as they are read. What is stored is never rewritten."""

from typing import Any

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
    if tag == "Link" and "log" in fields:
        fields["function"] = "log" if fields.pop("log") else "identity"
    if tag == "Recipe" and not isinstance(column := fields.get("id", ()), tuple):
        fields["id"] = (column,) if column else ()
    if tag == "Job" and "file" in fields:
        fields["files"] = (JobFile(fields.pop("file"), fields.pop("media_type"), size=None),)
    return fields
