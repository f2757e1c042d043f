"""Likely faults in the truth: `clues` finds where the sides disagree, and `chances` whose fault it is."""
