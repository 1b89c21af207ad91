"""The contract that every codec owes its callers, as checks that can run on any."""
