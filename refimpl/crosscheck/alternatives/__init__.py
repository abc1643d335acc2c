"""Each stage under any `Conventions`. Under ours, it is the model's own code that runs."""
