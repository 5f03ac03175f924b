"""`verify` and `gradcheck`: from their arguments, through the checks, to a report."""
