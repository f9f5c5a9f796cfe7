"""Models from sympy formulas and from text. Nothing here is imported until it is needed."""
