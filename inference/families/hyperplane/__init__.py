"""Neal's hard and noisy linear classifiers, whose likelihood depends only on the error count."""
