"""From files to tables of tracks."""
