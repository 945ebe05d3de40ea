"""The part that runs on the robot: it trusts no model and no network."""
