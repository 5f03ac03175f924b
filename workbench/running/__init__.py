"""Where cases are judged: in this process, in workers that may die, or on an executor."""
