"""Scoring predictions against the truth: pair the samples, score them in shards, and sum up once."""
