"""What the text in a cell means: numbers, dates, labels and missing values."""
