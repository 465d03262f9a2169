"""Validated data sets: tosses, features, labels, responses, categorical encoding and formulas."""
