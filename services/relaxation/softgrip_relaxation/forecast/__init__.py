"""The forecaster: the force ahead, from the past alone. Only `network` and `train` need torch."""
