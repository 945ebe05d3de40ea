"""Tables as labs really save them: cells from CSV or xlsx, their numbers, and their units."""
