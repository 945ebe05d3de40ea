"""The records of picks and inspections."""
