"""The paper's experiments: a grid of runs, and the tables that are made from it."""
