"""The Seldonian Toolkit's method: gradient descent on a Lagrangian, over leaves or weights."""
