"""Measures one case: its time in both directions, its size and its error."""
