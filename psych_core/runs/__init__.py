"""Reads run folders, in current and old formats, and checks which experiment a folder holds."""
