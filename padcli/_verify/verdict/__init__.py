"""From measured differences to pass, differ or inconclusive."""
