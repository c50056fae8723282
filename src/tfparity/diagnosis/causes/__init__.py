"""Rules that read the diff. Each gives a cause whose fix mends the values, or None."""
