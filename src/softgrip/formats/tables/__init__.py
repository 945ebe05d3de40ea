"""Tables as labs really save them: cells from CSV, xlsx or xls, their numbers, and their units."""
