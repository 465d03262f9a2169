"""Networks with one hidden layer: the prior, likelihoods for HMC, and a one-unit quadrature."""
