"""Plain tables and notes, shown in a terminal or a notebook."""
