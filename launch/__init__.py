"""The commands. Each turns flags into one call to the library."""

import gc

# Importing and tracing make millions of lasting objects. Scanning them at the default rate is a fifth of start-up.
gc.set_threshold(50_000)
