"""Generated from proto/softgrip/v1 by `make stubs`."""
