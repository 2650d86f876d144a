"""Minimises  Σ w·loss(r) / Σ w  +  l1·‖β‖₁  +  ½·l2·‖β‖²,  with β on standardised terms."""
