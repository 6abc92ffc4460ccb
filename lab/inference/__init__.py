"""What an adversary can find out about one host-day."""
