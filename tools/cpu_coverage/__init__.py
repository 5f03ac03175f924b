"""How much of the `cpu` backend the full level reaches, by gcov and coverage.py. See docs/mutants.md."""
