"""The model-specific sections of a fit's report. `dispatch` selects them by model class."""
