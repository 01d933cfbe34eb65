"""Graph formats. A graph is read as its adjacency matrix, in which entry (i, j) is the weight of the edge i → j."""
