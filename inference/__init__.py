"""Inference for any model that keeps the contract. Nothing here names a model of the zoo."""
