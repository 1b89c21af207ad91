"""The stored format: the container around any codec's payload, and files in slabs."""
