"""Exact posteriors of the default tests, by quadrature and quasi-Monte Carlo integration."""
