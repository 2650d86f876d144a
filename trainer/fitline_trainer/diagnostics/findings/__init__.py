"""Says in plain words whether a model deserves trust.

A finding that cries wolf is worthless, so each test is corrected for how many times it is made, and
needs an effect large enough to matter as well.
"""

from collections.abc import Mapping

from fitline_models.model.record import Finding
from fitline_trainer.diagnostics.findings import quality
from fitline_trainer.diagnostics.findings.context import DiagnosticContext
from fitline_trainer.diagnostics.findings.missed_terms import missed_terms_finding
from fitline_trainer.diagnostics.findings.outliers import Outliers, outlier_findings
from fitline_trainer.diagnostics.findings.redundancy import collinear_findings, leakage_findings, separation_findings


def all_findings(
    fit: DiagnosticContext, correlations: Mapping[str, float], outliers: Outliers, advice: Finding | None
) -> tuple[Finding, ...]:
    """Returns every finding about a fit, the gravest first. `advice` is what a forecast would gain on a series."""
    missed = tuple(filter(None, [advice or missed_terms_finding(fit)]))
    return (
        *leakage_findings(fit.line if fit.result.effects else fit.unsmoothed, fit.columns.target, correlations),
        *separation_findings(fit),
        *quality.convergence_findings(fit),
        *quality.overfitting_findings(fit),
        *quality.underfitting_findings(fit),
        *missed,
        *collinear_findings(fit),
        *quality.negative_findings(fit, missed),
        *outlier_findings(fit, outliers),
        *fit.dataset.findings,
    )
