"""Reading users' matrix files, for `load_matrix`."""
