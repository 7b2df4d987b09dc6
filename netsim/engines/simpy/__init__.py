"""The SimPy engine: the model to read, and the one to extend."""
