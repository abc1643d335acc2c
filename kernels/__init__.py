"""Faster kernels for the operations that `soundmhpe.autograd` defines."""
