from fitline_models.summary.coefficients import FEW_TERMS

__all__ = ["FEW_TERMS"]
