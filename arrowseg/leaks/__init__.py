"""Finding samples that show the same photo or the same ground, and so must not be in rival splits."""
