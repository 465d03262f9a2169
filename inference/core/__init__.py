"""The model and posterior interfaces, and their result records."""
