"""Using a trained model: on a labelled split, or on text of your own."""
