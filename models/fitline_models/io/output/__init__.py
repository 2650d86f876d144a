"""Writing tables: which form a file takes, and one writer for each kind."""
