"""Results as files: JSON, CSV and a page of HTML."""
