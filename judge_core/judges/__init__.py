"""The kinds of judge, one file each."""
