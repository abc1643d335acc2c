"""Bytes to arrays: audio, motion capture, tables and the manifest."""
