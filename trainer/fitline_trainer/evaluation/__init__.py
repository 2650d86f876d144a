"""How good a fit is, and how sure: scores, inference, effects and findings."""
