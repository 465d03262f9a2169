"""Default Bayesian t-tests, regression and ANOVA (Rouder et al. 2009, 2012)."""
