"""What the checks run on: matrix families, memory layouts, users' matrices, and the plan that combines them."""
