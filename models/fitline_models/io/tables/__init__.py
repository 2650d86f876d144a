"""Files become tables of raw cells, cut into pieces that can be read apart."""
