"""The operators of the CPU back end. Each computes its products in supersteps of the engine."""
