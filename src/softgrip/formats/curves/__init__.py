"""Force curves as testing machines export them."""
