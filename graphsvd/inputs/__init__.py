"""Validation of what users pass: matrices in every accepted form, and option values."""
