"""Drives the stages: plans the work of a sweep, and turns each case into a record."""
