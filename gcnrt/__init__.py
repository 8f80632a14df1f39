"""Fast graph neural network layers for PyTorch."""
