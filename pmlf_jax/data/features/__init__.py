"""From one file to a sequence of frames. A failed frame is a row of NaN."""
