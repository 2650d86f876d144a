"""Exports a version in forms that run without Fitline: SQL, ONNX and joblib."""
