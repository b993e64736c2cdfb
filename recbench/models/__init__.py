"""From training data to a problem and a predictor."""
