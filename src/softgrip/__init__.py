"""The softgrip client and the parts that every service shares."""
