"""Jobs and their units of work. The database holds all state; a queue only says when to look."""
