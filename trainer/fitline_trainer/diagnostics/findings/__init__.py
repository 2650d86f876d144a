"""Says in plain words whether a model deserves trust.

A finding that cries wolf is worthless, so each test is corrected for how many times it is made, and
needs an effect large enough to matter as well.
"""
