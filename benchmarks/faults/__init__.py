"""The parts of fleet.py: a farm of robots, its faults, the audit, and the protections to remove."""
