"""What the subcommands share: exit statuses, and printing."""

import os
import sys

EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
BAD_INPUT, INTERRUPTED = 2, 130


def show(text: str) -> None:
    """Prints `text`. If the pipe was closed, as by `| head`, the command still writes its report and exits as usual."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
