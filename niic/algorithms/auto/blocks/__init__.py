"""Searching and sampling one exchangeable block at a time."""
