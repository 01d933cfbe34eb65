"""The public functions. They validate their arguments, choose a back end, call a solver and label its result."""
