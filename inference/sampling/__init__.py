"""Monte Carlo algorithms that several model families share."""
