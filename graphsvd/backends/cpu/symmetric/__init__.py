"""A parallel eigensolver for small dense symmetric matrices, such as a Gram matrix or the H of a Lanczos run.

LAPACK would have to run on one thread, because its results depend on the thread count.
"""
