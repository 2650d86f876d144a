"""Reads the formats that declare their columns' types: Parquet, Arrow, workbooks and data frames."""
