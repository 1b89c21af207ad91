"""The CPU compressors that papers compare with, through their Python packages."""
