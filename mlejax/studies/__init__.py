"""Coverage studies, and their summaries."""
