"""Inference routines that a pair of models shares."""
