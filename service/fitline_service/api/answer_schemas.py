"""The base of the answers that marshmallow still describes."""

from marshmallow import INCLUDE, Schema


class Answer(Schema):
    """Later releases may add keys."""

    class Meta:
        unknown = INCLUDE
