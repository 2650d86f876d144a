"""Groups the subcommands by task. Each is a function of its own name."""
