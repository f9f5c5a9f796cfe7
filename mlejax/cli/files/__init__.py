"""Data files as people save them: each gives the clean table, or an error that names the line."""
