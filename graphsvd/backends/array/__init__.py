"""A back end on an array module and its sparse matrices: NumPy with SciPy, or CuPy on a GPU."""
