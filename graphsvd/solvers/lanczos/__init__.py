"""Thick-restart block Lanczos. Read driver.py first, then restarted.py, and then factorization.py."""
