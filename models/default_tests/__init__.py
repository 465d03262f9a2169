"""Default Bayes factors for t-tests, regression and ANOVA, returned as comparisons."""
