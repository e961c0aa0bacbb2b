"""Brings other tables' columns to the candidates, by key."""
