"""The basis of all saved files: atomic writes, versioned archives, and the representation of ids."""
