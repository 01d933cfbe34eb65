"""The CPU back end, after GraphLab's design: a bipartite graph, a gather/apply engine and a thread pool."""
