"""From sound to what a model takes: the probe, and the front ends."""
