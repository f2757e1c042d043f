"""What the formats of class maps share, in which a pixel's value is its class."""
