"""Gradient-free samplers over hyperplanes, which never use the exact posterior."""
