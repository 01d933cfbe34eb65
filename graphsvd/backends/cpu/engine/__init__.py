"""GraphLab's phases (gather, apply, sync and scatter), and the superstep that runs them in parallel."""
