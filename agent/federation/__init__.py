"""The agent as a member of a federation: all that leaves the gateway leaves from here."""
