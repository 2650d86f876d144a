"""What all routes share: access, bodies, schemas and problems."""
