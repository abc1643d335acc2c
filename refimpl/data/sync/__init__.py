"""Putting the recorder and the motion capture on one clock."""
