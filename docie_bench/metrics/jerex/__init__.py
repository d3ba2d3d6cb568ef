"""Entities and relations found in the text alone."""
