"""Live sources of alerts: followed files, sockets and the journal."""
