"""The two models that the paper compares itself with. docs/baselines.md gives their sources."""
