"""The results of the public functions, with their summaries, exports and projection of new rows."""
