"""Puts a result in place whole, or not at all: staging, locks, leases and the swap."""
