"""Data files and the model file. Import the public names from `localsvm`."""
