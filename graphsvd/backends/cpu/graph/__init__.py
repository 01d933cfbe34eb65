"""The matrix as a bipartite graph, with a vertex for each row and each column, and an edge for each entry."""
