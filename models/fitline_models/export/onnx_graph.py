"""A version as an ONNX graph in doubles. A refused value becomes NaN, which carries through to the output."""

import re
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from math import inf, nan
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from fitline_models.arrays import Floats
from fitline_models.cells.labels import plain_numeral
from fitline_models.export.labels import code_of_text, listed_texts, other_code
from fitline_models.terms.factors.power import Power
from fitline_models.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.text import fold
from fitline_models.version.version import Version

OPSET, IR_VERSION = 20, 9  # The first with RegexFullMatch: ONNX Runtime 1.17.
_PATTERNS_A_NODE = 100  # RE2 gives each expression a fixed amount of memory.

_MEANING = {
    "number": "A number. NaN is missing.",
    "date": "Days since 1970-01-01 UTC. NaN is missing.",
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
    scaled = [_scaled(graph, each) for each in encoder.numbers]
    codes = [_codes(graph, each) for each in encoder.categories]

    terms = [graph("Mul", graph.constant(b), x) for b, x in zip(model.linear.slopes, scaled, strict=True)]
    for each in model.linear.entries.terms:
        powers = [factor for factor in each.factors if isinstance(factor, Power)]
        table = encoder.table(each, model.coefficients)[(0,) * len(powers)]
        term = _lookup(graph, table, [codes[encoder.places[f.feature]] for f in each.factors[len(powers) :]])
        if powers:
            product = graph.fold("Mul", (scaled[encoder.places[f.feature]] for f in powers for _ in range(f.exponent)))
            term = graph("Mul", term, product)
        terms.append(term)
    total = graph("Sum", *terms, graph.constant(model.intercept))
    total = graph("Exp", total) if model.log_target else total
    output = graph("Where", graph("IsInf", total), graph.constant(nan), total, output="prediction")

    prediction = helper.make_tensor_value_info(output, TensorProto.DOUBLE, ["rows"], "NaN for a refused row.")
    inputs = [_input(each) for each in model.features]
    return helper.make_model(
        helper.make_graph(graph.nodes, version.name, inputs, [prediction], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fitline",
        model_version=version.number,
        doc_string=f"Predicts {version.fit.record.target.name}.",
    )


def _input(feature: Feature) -> ValueInfoProto:
    element = TensorProto.STRING if feature.kind == "category" else TensorProto.DOUBLE
    return helper.make_tensor_value_info(feature.name, element, ["rows"], _MEANING[feature.kind])


def _scaled(graph: _Graph, feature: NumberFeature) -> str:
    value = feature.name
    for marker in feature.spelling.missing_numbers if feature.kind == "number" else ():
        if abs(marker) < inf:
            value = graph("Where", graph("Equal", value, graph.constant(marker)), graph.constant(nan), value)
    value = graph("Where", graph("IsNaN", value), graph.constant(feature.mean if feature.nullable else nan), value)
    value = graph("Where", graph("IsInf", value), graph.constant(nan), value)  # Or else e^-∞ would pass as 0.
    return graph("Mul", graph("Sub", value, graph.constant(feature.centre)), graph.constant(1 / feature.scale))


def _lookup(graph: _Graph, table: Floats, codes: Sequence[str]) -> str:
    """Each axis gains a last place, which holds NaN, for the code of a refused label."""
    if not codes:
        return graph.constant(table)
    table = np.pad(table, (0, 1), constant_values=nan)
    index = codes[0]
    for size, code in zip(table.shape[1:], codes[1:], strict=True):
        index = graph("Add", graph("Mul", index, graph.constant(size, np.int64)), code)
    return graph("Gather", graph.constant(table.ravel()), index)


def _codes(graph: _Graph, feature: CategoryFeature) -> str:
    """ONNX cannot trim text, and lowers its case only by the machine's locale. A pattern can ignore both.

    The outcomes are numbered, and one pattern for each binary digit matches the labels that have it set.
    """
    patterns = _patterns(feature)
    outcomes = list(dict.fromkeys([other_code(feature), *patterns.values()]))
    place = {code: index for index, code in enumerate(outcomes)}
    digits = []
    for weight in (1 << bit for bit in range((len(outcomes) - 1).bit_length())):
        matched = _matches(graph, feature.name, [each for each, code in patterns.items() if place[code] & weight])
        digits.append(graph("Mul", graph("Cast", matched, to=TensorProto.INT64), graph.constant(weight, np.int64)))
    codes = np.array([feature.average + 1 if code is None else code for code in outcomes])
    return graph("Gather", graph.constant(codes, np.int64), graph.fold("Add", digits))


def _matches(graph: _Graph, texts: str, patterns: Sequence[str]) -> str:
    """Whether each text matches any of the patterns, whatever its letter case and outer spaces."""
    matches = []
    for start in range(0, len(patterns), _PATTERNS_A_NODE):
        either = "|".join(patterns[start : start + _PATTERNS_A_NODE])
        matches.append(graph("RegexFullMatch", texts, pattern=rf"(?i)[\s\p{{Z}}]*(?:{either})[\s\p{{Z}}]*"))
    return graph.fold("Or", matches)


def _patterns(feature: CategoryFeature) -> dict[str, int | None]:
    """No text matches two patterns of different codes."""
    patterns: dict[str, int | None] = {}
    for text, code in listed_texts(feature).items():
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
