"""The coin: a Bernoulli sequence under a Beta prior."""
