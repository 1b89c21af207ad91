"""The NumPy twin of the kernels: the codec on a CPU, and the oracle of the GPU tests."""
