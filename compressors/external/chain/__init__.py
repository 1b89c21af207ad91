"""Chains of codecs from the numcodecs registry, and the presets that are such chains."""
