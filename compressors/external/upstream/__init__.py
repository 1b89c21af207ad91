"""The authors' own builds of other compressors, which the user supplies. docs/peers.md describes them."""
