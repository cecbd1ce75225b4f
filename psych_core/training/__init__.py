"""The trainer that all networks share, and the interface through which a method uses it."""
