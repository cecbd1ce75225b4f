"""Upgrades the run folders and exports of earlier releases, so that other code sees only the current format.

Format 1 was released at commit e55de1a, and format 2 and export 1 at 0de79e4. `tests/fixtures` has a folder of each.
"""
