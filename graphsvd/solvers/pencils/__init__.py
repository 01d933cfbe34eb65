"""Generalised and shifted eigenproblems, A v = λ M v. They solve linear systems on the host, in double precision."""
