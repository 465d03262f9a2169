"""Mixture proposals for importance sampling and bridge sampling, and their fit to draws."""
