"""What --simplify adds to the fold. The plain fold imports none of it."""
