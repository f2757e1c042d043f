"""What arrowseg tells its users: errors, limits, warnings and reports."""
