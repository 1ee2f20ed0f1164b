"""nightjudge's library and Python API."""
