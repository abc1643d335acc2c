"""Faults in a data set that are cheaper to find before training."""
