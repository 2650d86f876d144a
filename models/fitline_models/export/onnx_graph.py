"""Exports a version as an ONNX graph in doubles. A refused value becomes NaN, which carries through to the output."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import product
from math import inf, nan, prod
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from fitline_models.core.arrays import Floats
from fitline_models.core.literals.spelling import plain_numeral
from fitline_models.core.text import fold
from fitline_models.export.labels import MOST_INLINE, code_of_text, listed_texts, other_code
from fitline_models.model.families.link import Link
from fitline_models.model.terms.expression import BLANK, VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.factors.members import SeriesKeys
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.terms.term import Term
from fitline_models.model.version import Version

OPSET, IR_VERSION = 20, 9  # The first with RegexFullMatch: ONNX Runtime 1.17.
_PATTERNS_A_NODE = 100  # RE2 gives each expression a fixed amount of memory.
_ML = "ai.onnx.ml"
_WIDE = "(?s).*[\uff00-\uffbf].*"  # Full-width and half-width forms.
_RESPELT = r"(?s)[\s\p{Z}].*|.*[\s\p{Z}]|\+[0-9.]+|-?0[0-9][0-9.]*|-?[0-9]+\.[0-9]*0"  # Outer spaces, +2, 02 or 2.0.

_Known = dict[Expression, str]  # The node of each expression of one feature. A category's value is its code.

_MEANING = {
    "number": "A number. NaN is missing.",
    "date": "Days since 1970-01-01 {clock}. NaN is missing.",
    "category": "A label. The empty text is missing.",
}


class _Graph:
    def __init__(self, inputs: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._taken = set(inputs)

    def name(self, wanted: str) -> str:
        while wanted in self._taken:  # Users name the inputs.
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def constant(self, value: float | Floats, dtype: type = np.float64) -> str:
        name = self.name(f"constant{len(self.constants)}")
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def __call__(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = self.name(output or f"{operator.lower()}{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def fold(self, operator: str, inputs: Iterable[str]) -> str:
        return reduce(partial(self, operator), inputs)


def to_onnx(version: Version) -> ModelProto:
    model, encoder = version.fit.model, version.fit.model.encoder
    graph = _Graph([each.name for each in model.features])
    inputs = [
        _category(graph, each) if isinstance(each, CategoryFeature) else _number(graph, each) for each in model.features
    ]
    readings = {
        factor: _translated(graph, factor.expression(encoder.feature_of(factor)) or VALUE, inputs[factor.feature])
        for factor in encoder.reading_of
    }
    if members := encoder.members:
        readings[members] = _series(graph, members, [inputs[at][VALUE] for at in members.keys])
    terms = [_term(graph, term, encoder.table(term, model.coefficients), readings) for term in encoder.terms]
    refusals = [graph("Mul", each[VALUE], graph.constant(0)) for each in inputs]  # A curve would hide a NaN.
    total = _linked(graph, model.link, graph("Sum", *terms, *refusals, graph.constant(model.intercept)))
    output = graph("Where", graph("IsInf", total), graph.constant(nan), total, output="prediction")

    prediction = helper.make_tensor_value_info(output, TensorProto.DOUBLE, ["rows"], "NaN for a refused row.")
    return helper.make_model(
        helper.make_graph(graph.nodes, version.name, list(map(_input, model.features)), [prediction], graph.constants),
        opset_imports=[
            helper.make_opsetid("", OPSET),
            *[helper.make_opsetid(_ML, 2)] * any(each.domain for each in graph.nodes),
        ],
        ir_version=IR_VERSION,
        producer_name="fitline",
        model_version=version.number,
        doc_string=f"Predicts {version.fit.record.target.name}.",
    )


def _input(feature: Feature) -> ValueInfoProto:
    element = TensorProto.STRING if feature.kind == "category" else TensorProto.DOUBLE
    meaning = _MEANING[feature.kind].format(clock="on the local clock" if feature.spelling.local_time else "UTC")
    return helper.make_tensor_value_info(feature.name, element, ["rows"], meaning)


def _number(graph: _Graph, feature: NumberFeature) -> _Known:
    value, spelling = feature.name, feature.spelling
    if spelling.day_shift is not None:
        value = graph("Floor", graph("Add", value, graph.constant(spelling.day_shift + 1e-9)))
    # A missing date is so at any time of day.
    compared = graph("Floor", value) if feature.kind == "date" and spelling.missing_days else value
    for marker in spelling.missing_numbers if feature.kind == "number" else spelling.missing_days:
        if abs(marker) < inf:
            value = graph("Where", graph("Equal", compared, graph.constant(marker)), graph.constant(nan), value)
    blank = graph("IsNaN", value)
    value = graph("Where", blank, graph.constant(feature.mean if feature.nullable else nan), value)
    value = graph("Where", graph("IsInf", value), graph.constant(nan), value)  # Or else e^-∞ would pass as 0.
    return {VALUE: value, BLANK: graph("Cast", blank, to=TensorProto.DOUBLE)}


def _translated(graph: _Graph, expression: Expression | float, known: _Known) -> str:
    if not isinstance(expression, Expression):
        return graph.constant(expression)
    if expression not in known:
        operator, first = expression.operator, _translated(graph, expression.arguments[0], known)
        if operator == "position":
            known[expression] = _position(graph, first, np.array(expression.arguments[1:], float))
        else:
            others = [_translated(graph, each, known) for each in expression.arguments[1:]]
            known[expression] = _operation(graph, operator, first, *others)
    return known[expression]


def _operation(graph: _Graph, operator: str, first: str, *others: str) -> str:
    if operator == "mod":  # For doubles, ONNX's own takes the sign of the dividend.
        return graph("Sub", first, graph("Mul", graph("Floor", graph("Div", first, *others)), *others))
    if operator == "log":
        first = graph("Where", graph("Greater", first, graph.constant(0)), first, graph.constant(nan))
    return graph(operator.capitalize(), first, *others)


def _series(graph: _Graph, members: SeriesKeys, keys: Sequence[str]) -> str:
    """Finds a row's series, as `SeriesKeys.slots` does. An unknown key makes its number negative."""

    def found(keys: Iterable[float], values: Iterable[int], otherwise: int, key: str) -> str:
        table: Any = {"keys_int64s": list(map(int, keys)), "values_int64s": list(values), "default_int64": otherwise}
        return graph("LabelEncoder", key, domain=_ML, **table)

    digits = []
    for key, (distinct, place) in zip(keys, members.digits, strict=True):
        ticks = graph("Floor", graph("Add", graph("Mul", key, graph.constant(members.ticks)), graph.constant(0.5)))
        whole = graph("Cast", ticks, to=TensorProto.INT64)
        digits.append(found(distinct, range(0, place * len(distinct), place), -(2**60), whole))
    slot = found(members.numbers, range(len(members.values)), len(members.values), graph.fold("Add", digits))
    return graph("Cast", slot, to=TensorProto.DOUBLE)


def _position(graph: _Graph, value: str, knots: Floats) -> str:
    """Returns a value's position among the knots, as the sum of one ramp from 0 to 1 between each two."""
    across = graph.constant(np.array([1.0]), np.int64)
    shares = graph("Sub", graph("Unsqueeze", value, across), graph.constant(knots[:-1]))
    ramps = graph("Clip", graph("Div", shares, graph.constant(np.diff(knots))), graph.constant(0), graph.constant(1))
    return graph("ReduceSum", ramps, across, keepdims=0)


def _term(graph: _Graph, term: Term, table: Floats, readings: Mapping[Factor, str]) -> str:
    """Returns a weighted sum of the table's entries: one for each way to pick a slot along every axis."""
    axes = [_slots(graph, each, readings[each], size) for each, size in zip(term.factors, table.shape, strict=True)]
    entries, strides = graph.constant(table.ravel()), [prod(table.shape[at + 1 :]) for at in range(table.ndim)]
    parts = []
    for corner in product(*axes):
        steps = zip((slot for slot, _ in corner), strides, strict=True)
        offsets = [graph("Mul", slot, graph.constant(stride)) for slot, stride in steps if slot]
        place = graph("Cast", graph.fold("Add", offsets), to=TensorProto.INT64) if offsets else None
        entry = graph("Gather", entries, place) if place else entries
        parts.append(graph.fold("Mul", [entry, *(weight for _, weight in corner)]))
    return graph.fold("Add", parts)


def _slots(graph: _Graph, factor: Factor, reading: str, size: int) -> list[tuple[str | None, str]]:
    """Returns the slots that a reading picks, with their weights. A NaN picks the first, with a NaN weight."""
    if factor.use == "multiply":
        return [(None, reading)]
    zero, one = graph.constant(0), graph.constant(1)
    slot = graph("Where", graph("IsNaN", reading), zero, reading)
    if factor.use == "interpolate":
        slot = graph("Min", graph("Floor", slot), graph.constant(size - 2))
    past = graph("Sub", reading, slot)
    nearest: list[tuple[str | None, str]] = [(slot, graph("Sub", one, past))]
    return nearest if factor.use == "look_up" else [*nearest, (graph("Add", slot, one), past)]


def _linked(graph: _Graph, link: Link, total: str) -> str:
    if link.function == "log":
        total = graph("Mul", graph("Exp", total), graph.constant(link.mean_factor))
    if link.function == "logit":  # The runtime's own Sigmoid rounds small probabilities.
        total = graph("Div", graph.constant(1), graph("Add", graph.constant(1), graph("Exp", graph("Neg", total))))
    for beyond, limit in (("Less", link.floor), ("Greater", link.ceiling)):
        if limit is not None:
            bound = graph.constant(limit)
            total = graph("Where", graph(beyond, total, bound), bound, total)
    return total


def _category(graph: _Graph, feature: CategoryFeature) -> _Known:
    """Finds a label's code by patterns that ignore case and outer spaces, as ONNX cannot trim or fold text.

    The outcomes are numbered, and one pattern for each binary digit matches the labels that have it set.
    """
    if len(texts := listed_texts(feature)) > MOST_INLINE:
        return {VALUE: _looked_up(graph, feature, texts)}
    patterns = _patterns(feature, texts)
    outcomes = list(dict.fromkeys([other_code(feature), *patterns.values()]))
    place = {code: index for index, code in enumerate(outcomes)}
    digits = []
    for weight in (1 << bit for bit in range((len(outcomes) - 1).bit_length())):
        matched = _matches(graph, feature.name, [each for each, code in patterns.items() if place[code] & weight])
        digits.append(graph("Mul", graph("Cast", matched, to=TensorProto.INT64), graph.constant(weight, np.int64)))
    codes = np.array([nan if code is None else code for code in outcomes], float)
    outcome = graph.fold("Add", digits)
    unlisted = graph("Equal", outcome, graph.constant(0, np.int64))
    return {VALUE: _unless_respelt(graph, feature, graph("Gather", graph.constant(codes), outcome), unlisted, _WIDE)}


def _looked_up(graph: _Graph, feature: CategoryFeature, texts: Mapping[str, int | None]) -> str:
    """Finds the code in a hash table, which cannot trim text or respell a numeral. What would need that is refused."""
    codes = {
        form.encode().lower(): nan if code is None else code  # Bytes lower only ASCII, as the C locale does.
        for text, code in texts.items()
        for form in (text.upper(), fold(text), text)
    }
    lowered = graph("StringNormalizer", feature.name, case_change_action="LOWER", locale="C", is_case_sensitive=1)
    table: dict[str, Any] = {
        "keys_strings": list(codes),
        "values_int64s": range(len(codes)),
        "default_int64": len(codes),
    }
    place = graph("LabelEncoder", lowered, domain=_ML, **table)
    other = other_code(feature)
    code = graph("Gather", graph.constant(np.array([*codes.values(), nan if other is None else other], float)), place)
    unlisted = graph("Equal", place, graph.constant(len(codes), np.int64))
    return _unless_respelt(graph, feature, code, unlisted, f"{_RESPELT}|{_WIDE}")


def _unless_respelt(graph: _Graph, feature: CategoryFeature, code: str, unlisted: str, pattern: str) -> str:
    """Refuses an unlisted text that fits the pattern: Fitline may know it in another spelling, so it is not new."""
    doubtful = graph("And", unlisted, graph("RegexFullMatch", feature.name, pattern=pattern))
    return graph("Where", doubtful, graph.constant(nan), code)


def _matches(graph: _Graph, texts: str, patterns: Sequence[str]) -> str:
    """Tells whether each text matches any of the patterns, whatever its letter case and outer spaces."""
    matches = []
    for start in range(0, len(patterns), _PATTERNS_A_NODE):
        either = "|".join(patterns[start : start + _PATTERNS_A_NODE])
        matches.append(graph("RegexFullMatch", texts, pattern=rf"(?i)[\s\p{{Z}}]*(?:{either})[\s\p{{Z}}]*"))
    return graph.fold("Or", matches)


def _patterns(feature: CategoryFeature, texts: Mapping[str, int | None]) -> dict[str, int | None]:
    """Returns a pattern for each spelling of a label, with its code. No text matches two of different codes."""
    patterns: dict[str, int | None] = {}
    for text, code in texts.items():
        forms = {form.lower(): form for form in (text.upper(), fold(text), text)}
        patterns |= {_escaped(form): code for form in forms.values()}
        if (numeral := plain_numeral(text)) is None:
            continue
        if not feature.spelling.numerals:  # Then 2, 2.0 and 02 are one label.
            zeros = "0*" if "." in numeral else r"(?:\.0*)?"
            sign = "-" if numeral.startswith("-") else r"\+?"
            patterns[sign + "0*" + _escaped(numeral.lstrip("-")) + zeros] = code
        else:  # Here 020 and 20 may be two.
            for form in (text, numeral):
                decimals = "" if "." in form else r"(?:\.0+)?"
                patterns[_escaped(form) + decimals] = code_of_text(feature, form)
    return patterns


def _escaped(text: str) -> str:
    return re.sub(r"[^0-9A-Za-z\x80-\U0010ffff]", lambda found: rf"\x{ord(found[0]):02x}", text)
