"""The exact posterior of a small mixture, by dynamic programming over subsets of the rows."""
