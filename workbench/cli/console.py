"""What the subcommands share: exit statuses, and printing."""

import os
import sys

EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
BAD_INPUT, INTERRUPTED = 2, 130


def show(text: str) -> None:
    """A reader that has gone, as after `| head`, costs neither the report file nor the exit status."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
