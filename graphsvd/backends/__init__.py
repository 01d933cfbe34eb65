"""Implementations of the solver interface: the CPU graph engine, array modules and Dask clusters."""
