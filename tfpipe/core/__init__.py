"""What every part shares: errors, checks, limits, ports, atomic writes, the cache and progress."""
