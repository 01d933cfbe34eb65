"""The commands, in the order of `--help`. Each is the function of its name in the module of its name."""

COMMANDS = (
    "svd",
    "pca",
    "eigen",
    "embed-graph",
    "lanczos",
    "embed",
    "similar",
    "evaluate",
    "lsa",
    "search",
    "recommend",
    "predict",
    "convert",
    "info",
    "bench",
    "selftest",
)
