"""The gate that all data passes, for fitting and for prediction: from whatever the user has to checked arrays."""
