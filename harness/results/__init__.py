"""One record per case, and the folder that keeps them."""
