"""Turns the logs that gateways write into alerts, with no format to name."""
