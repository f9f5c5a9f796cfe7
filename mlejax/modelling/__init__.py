"""Models, their parameters' domains, and the data bound to them."""
