"""`plus`, which is ours and not the paper's. Read `echoes`, then `network`, then `augment`."""
