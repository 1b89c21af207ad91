"""Other people's compressors: nvCOMP, the authors' builds, programs and CPU packages."""
