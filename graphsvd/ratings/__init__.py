"""Recommendation and rating prediction from ratings or event logs."""
