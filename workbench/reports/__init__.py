"""The result records, and the views of them."""
