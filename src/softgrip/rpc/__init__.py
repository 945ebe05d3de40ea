"""The gRPC runtime that every server and client shares."""

MAX_MESSAGE_BYTES = 128 * 2**20  # raw 4K colour with float depth is 58 MB
MAX_DEADLINE_S = 60.0
