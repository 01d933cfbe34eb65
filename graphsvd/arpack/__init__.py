"""Drop-in replacements for SciPy's `svds` and `eigsh`, with their signatures and conventions."""
