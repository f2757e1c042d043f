"""What a store holds: its tables, their rows in memory, and the rules that rows keep."""
