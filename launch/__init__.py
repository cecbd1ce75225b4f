"""The command-line programs. Each turns its flags into one call to the library."""

import gc

# Importing and tracing create millions of long-lived objects. At the default threshold, the garbage collector's scans
# of them take a fifth of the start-up time.
gc.set_threshold(50_000)
