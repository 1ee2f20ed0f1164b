"""Reports, comparisons and the gate: runs the SQL, adds the statistics, renders the result."""
