"""Bridge sampling on the compiled density, with its mode search, chains and diagnostics."""
