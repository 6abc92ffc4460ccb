"""The prediction socket."""
