"""Keeps the members, buffers their updates and publishes model versions."""
