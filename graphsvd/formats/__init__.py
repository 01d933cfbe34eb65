"""Reading and writing of matrix files, with one module for each format."""

from graphsvd.formats.arrow_allocator import select_arrow_allocator

select_arrow_allocator()
