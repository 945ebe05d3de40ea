"""The routes under /api/v1. They convert and delegate; the services check roles."""
