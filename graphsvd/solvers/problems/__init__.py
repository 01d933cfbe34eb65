"""The problems that the Lanczos driver solves: singular triplets, and eigenpairs of a Hermitian matrix."""
