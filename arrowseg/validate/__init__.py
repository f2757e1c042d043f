"""Checking a store against its manifest and the rules of its tables."""
