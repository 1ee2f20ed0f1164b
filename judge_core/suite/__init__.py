"""The suite file: its settings and how it is read."""
