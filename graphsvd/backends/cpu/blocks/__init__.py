"""Parallel kernels for tall matrices. Their results are bitwise identical at any thread count.

A tall matrix is stored as panels, in an array of shape (panel_count, row_count, width). Each panel is a block that the
engine can gather from. Lanes past the last column are zero. Small matrices are in double precision.
"""
