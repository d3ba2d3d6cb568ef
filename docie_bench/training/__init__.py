"""The harness: one way to train, choose and test any model of the zoo."""
