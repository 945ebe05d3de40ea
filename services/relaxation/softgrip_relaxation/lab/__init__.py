"""Texture-analyser exports, and the published study of them. Only `estimator` needs torch."""
