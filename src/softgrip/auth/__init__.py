"""Credentials, the bundles that carry them, and what each role may do."""
