"""The subcommands. Each module here has `register(commands)`, which adds its parser and sets `run`."""
