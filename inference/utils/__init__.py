"""Argument validation, text formatting, progress, deadlines and files."""
