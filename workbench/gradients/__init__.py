"""`gradcheck`: the gradient of any function, with finite differences as the only witness."""
