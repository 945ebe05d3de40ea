"""The console: an HTTP API over the other services, and the pages that use it."""
