"""Linear regression: its prior and basis, its exact posterior and its sampler."""
