"""The result of each model as a sentence and as JSON metrics."""
