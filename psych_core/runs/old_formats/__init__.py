"""All that is known of earlier releases' run folders and exports. Other code sees only today's formats and defaults.

Format 1 was released at commit e55de1a, and format 2 and export 1 at 0de79e4. `tests/fixtures` has a folder of each.
"""
