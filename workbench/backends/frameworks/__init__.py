"""The catalogue in PyTorch's, JAX's and Paddle's own functions, for auditing them."""
