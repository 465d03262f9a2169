"""The priors of the table models: their variables, and their NumPy implementations."""
