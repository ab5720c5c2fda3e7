"""What to do with any posterior: summaries, predictions, information criteria and checks."""
