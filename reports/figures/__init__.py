"""Functions that return Matplotlib figures. Those listed in docs/reference.md are public."""
