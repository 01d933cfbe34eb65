"""Time and verify graphsvd on this machine, and compare it with other solvers."""
