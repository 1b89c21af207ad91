"""`gpress compress`, `decompress` and `info`: one array of any size, between files."""
