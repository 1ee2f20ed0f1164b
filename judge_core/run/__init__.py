"""A run in three steps: plan, score, finish."""
