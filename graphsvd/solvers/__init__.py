"""The algorithms. They use only the back-end interface, so the same code runs on every back end."""
