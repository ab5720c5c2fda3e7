"""One small interface for every kind of posterior, an implementation for each method, and the calls that make them."""
