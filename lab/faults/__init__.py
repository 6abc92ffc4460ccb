"""A seeded run of faults against a federation of real processes."""
