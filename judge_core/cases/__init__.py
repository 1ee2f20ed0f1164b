"""Reading datasets into case frames."""
