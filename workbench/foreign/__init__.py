"""Other people's code: how it is called, what it claims, and the arrays that it takes."""
