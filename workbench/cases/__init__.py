"""What the checks run on: matrix families, memory layouts and users' files."""
