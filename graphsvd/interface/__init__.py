"""The interface between the solvers and the back ends: `Backend`, `Operator` and `DenseMatrix`.

A tall matrix is stored as *panels*: an array of shape (panel_count, row_count, block_width) that belongs to the back
end, which chooses its strides. Solvers only slice panels and assign to them. Columns past the last one in use are zero.
Small matrices are NumPy arrays in double precision on the host.
"""
