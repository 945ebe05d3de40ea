"""Training and scoring of detectors. Only `network`, `loss` and `fit` need torch."""
