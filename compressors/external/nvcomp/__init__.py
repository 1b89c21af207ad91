"""NVIDIA's nvCOMP 6, through its C interfaces."""
