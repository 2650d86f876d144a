"""Forecasts a table of series: takes each apart, extrapolates its level, and stores the result as terms."""
