"""The top of softgrip: command line and wiring. Heavy imports wait until they are needed."""
