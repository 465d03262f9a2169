"""Private PyMC and PyTensor imports, global registrations and density corrections."""
