"""Everything that `auto` chooses: penalties, the degree and terms."""
