"""A compressor that is a program, driven through files and its printed output."""

from compressors.external.command.codec import Command

__all__ = ["Command"]
