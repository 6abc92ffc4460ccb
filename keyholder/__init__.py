"""Owns the Paillier key and opens sums, never single updates."""
