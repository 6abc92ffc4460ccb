"""Attacks on the product's own federation, run inside one process."""
