"""What every model shares: its base, layers, callbacks, prepared folders, runs and profiles."""
