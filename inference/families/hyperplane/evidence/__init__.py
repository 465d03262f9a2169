"""Evidence estimates and bounds for the linear classifiers, in any number of features."""
