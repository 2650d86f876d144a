"""The subcommands, grouped by task. Each is a function of its own name."""
